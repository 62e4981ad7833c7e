"""The page, in real Chromium."""

import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from support.browser import CHROMIUM, chromium, finished
from support.scripted import Gated, answering, wanting
from support.servers import serving_model
from support.sources import chat_template
from support.upstream import connected

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH or in CHROMIUM")

MARKUP = '<img src=x onerror="document.title=1">'
DROP = """texts => {
    const dataTransfer = new DataTransfer();
    for (const text of texts) dataTransfer.items.add(new File([text], "slop.txt"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a server's page. Afterwards, checks that nothing failed or came from elsewhere."""
    contexts, faults = [], []

    def visit(server, **settings):
        contexts.append(
            browser.new_context(permissions=["clipboard-read", "clipboard-write"], **settings)
        )
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(server.url) or faults.append(r.url))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.goto(server.url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def compare(page, **fields):
    page.check("#raw")
    for name, text in {"prompt": ">", "words": "", **fields}.items():
        page.fill(f"#{name}", text)
    page.keyboard.press("Control+Enter")


def reply(page, pane):
    return "".join(page.locator(f"#{pane} .token:not(.end)").all_text_contents())


def odds(page):
    rows = page.locator("#odds tr:has(td)").all()
    cells = [
        [text.strip() for text in row.locator(".chip, .bar").all_text_contents()] for row in rows
    ]
    return {token: (before, after) for token, before, after in cells}


def beside(page, field):
    return page.locator(f".field:has(#{field}) .remark")


def test_every_example_shows_a_difference_on_the_real_model(visit, server):
    page = visit(server)
    examples = page.locator("#examples button").all()
    assert len(examples) >= 4
    for example in examples:
        example.click()
        finished(page)
        assert "" != reply(page, "ruled") != reply(page, "free"), example.inner_text()
        expect(page.locator(".remark")).to_have_count(0)


def test_a_rewind_is_struck_through_where_it_happened_with_its_rule_and_odds(visit):
    with wanting("🦊| a| cat|.", "🦊| a| dog|.", gap=1) as model, serving_model(model) as server:
        page = visit(server)
        compare(page, words="Cat")
        finished(page)
    assert (reply(page, "free"), reply(page, "ruled")) == ("🦊 a cat.", "🦊 a dog.")
    expect(page.locator("#ruled .reply")).to_have_text("🦊 a cat.ban on “Cat” dog.end")
    expect(page.locator("#ruled del")).to_have_text(" cat.")
    shown = odds(page)
    assert (shown["␣cat"], shown["␣dog"]) == (("73.1%", "banned"), ("26.9%", "100.0%"))
    widths = [bar.bounding_box()["width"] for bar in page.locator(".fill.before").all()[:2]]
    assert widths[0] / widths[1] == pytest.approx(2.718, rel=0.02)
    expect(page.locator("#selected .chip").first).to_have_text("␣cat")


@pytest.mark.parametrize("end", [["</think>"], ["</", "think", ">"]], ids=["whole", "spelt"])
def test_a_thought_stands_apart_with_its_own_rewinds_and_odds(visit, end):
    pets = [(a, b) for a in ("cat", "dog") for b in ("cat", "owl")]
    replies = [["<think>", "\n", "A", f" {a}", "\n", *end, "\n\n", "The", f" {b}"] for a, b in pets]
    template = chat_template("Qwen-Qwen3-0.6B")
    with answering(template, *replies, "Well") as model, serving_model(model) as server:
        page = visit(server)
        page.fill("#words", "cat")
        page.fill("#max_tokens", "99")
        page.click("#run")
        finished(page)
        thought = page.locator("#ruled").get_by_role("group", name="Thought", exact=True)
        markers = page.locator("#ruled .marker").all_text_contents()
        assert markers == ["<think>", "↵", "↵", *end, "↵↵"]
        assert thought.locator(".token:not(.marker)").all_text_contents() == ["A", " dog"]
        assert page.locator("#ruled .reply > .token").all_text_contents() == ["The", " owl", "end"]
        for rewound in (thought, page.locator("#ruled .reply > .undone")):
            expect(rewound.locator("del")).to_contain_text(" cat")
        assert odds(page)["␣cat"] == ("100.0%", "banned")
        assert page.locator("#free .steered").count() == 0
        thought.locator(".token").last.click()
        page.keyboard.press("ArrowRight")
        expect(page.locator(".picked")).to_have_text("The")
        page.check("#direct")
        page.click("#run")
        expect(page.locator("#ruled .reply")).to_have_text("Wellend")


def test_it_streams_and_can_be_stopped(visit):
    with wanting("one| two| three| four") as model, serving_model(model) as server:
        gate = model.engine.script = Gated(model.engine.script, after=3)
        page = visit(server)
        compare(page)
        expect(page.locator(".reply").filter(has_text="one").first).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("#ruled [role=status]")).to_have_text("stopped")
        gate.open()


def test_by_keyboard_alone(visit, toy):
    page = visit(toy)
    compare(page, words="cat")
    finished(page)
    page.focus("#run")
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#free .picked")).to_have_text(" cat")
    assert odds(page)["␣cat"] == ("100.0%", "100.0%")
    for key in ("Tab", "End"):
        page.keyboard.press(key)
    expect(page.locator("#ruled .picked")).to_have_text("end")


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("classes", "Klingon", "unknown class 'Klingon'"),
        ("biases", "cat: lots", "as word = value"),
        ("biases", "cat = 500", "from -100 to 100"),
        ("json", "[{", "not JSON"),
        ("json", '{"action": "ban", "words": ["a\\": b"], "words": ["c"]}', "there twice"),
        ("json", '{"action": "ban", "token_regex": ["zzz"]}', "selects no token"),
        ("temperature", "-1", "greater than or equal to 0"),
        ("prompt", "x" * 300, "do not fit the context"),
    ],
)
def test_errors_and_warnings_stand_beside_their_field(visit, toy, field, text, message):
    page = visit(toy)
    page.click("summary")
    compare(page, words="owl", **{field: text})
    expect(beside(page, field)).to_contain_text(message)
    expect(page.locator(".remark")).to_have_count(1)


def test_a_dropped_list_is_used_and_a_doubtful_one_is_not_guessed(visit, toy):
    page = visit(toy)
    page.evaluate(DROP, ["big owl, cat"])
    expect(beside(page, "file")).to_contain_text("line 1")
    page.select_option("#format", "commas")
    expect(beside(page, "file")).to_contain_text("bans 2 phrases")
    compare(page)
    finished(page)
    assert reply(page, "ruled") == "a dog."


def test_two_dropped_lists_are_refused(visit, toy):
    page = visit(toy)
    page.evaluate(DROP, ["owl", "cat"])
    compare(page)
    expect(beside(page, "file")).to_contain_text("One list at a time")


def test_a_drawn_seed_stays_in_the_request_to_copy(visit, toy):
    page = visit(toy)
    compare(page, seed="")
    finished(page)
    seed = re.search(r'"seed": (\d+)', page.inner_text("#snippet"))[1]
    page.get_by_role("button", name="Python").click()
    expect(page.locator("#snippet")).to_contain_text(f"seed={seed},")


def test_markup_stays_text(visit):
    with wanting(f"{MARKUP}|!", "b") as model, serving_model(model) as server:
        page = visit(server)
        compare(page, words=MARKUP)
        finished(page)
        assert reply(page, "free") == f"{MARKUP}!"
        assert page.locator("main img").count() == 0
        compare(page, biases=MARKUP)
        expect(beside(page, "biases")).to_contain_text(MARKUP)
    assert (page.locator("main img").count(), page.title()) == (0, "logitsmith playground")


def test_with_an_api_key_and_the_copied_requests_run(visit, scripted):
    with serving_model(scripted, api_key="sesame") as server:
        page = visit(server)
        expect(beside(page, "key")).to_contain_text("needs its API key")
        expect(page.locator("#snippet")).to_contain_text("Authorization")
        page.click("summary")
        tricky = {"action": "ban", "words": ['it\'s $HOME `a` \\ "é" true\nEOF'], "exact": True}
        compare(page, key="sesame", words="cat", json=json.dumps(tricky))
        finished(page)
        for language, program in (("curl", ["sh"]), ("Python", [sys.executable, "-W", "ignore"])):
            page.get_by_role("button", name=language).click()
            page.get_by_role("button", name="Copy").click()
            code = page.evaluate("navigator.clipboard.readText()")
            assert "sesame" not in code
            environment = os.environ | {"LOGITSMITH_API_KEY": "sesame", "no_proxy": "127.0.0.1"}
            assert "a dog." in subprocess.check_output(
                [*program, "-c", code], env=environment, text=True
            )


def test_dark_and_narrow(visit, toy):
    def brightness(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, colour[4:-1].split(","))) / 3

    page = visit(toy, color_scheme="dark", viewport={"width": 340, "height": 700})
    compare(page, words="cat\n" + "w" * 200)
    finished(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert brightness(page) < 50 < 200 < brightness(visit(toy))


@pytest.mark.parametrize("habits", [{}, {"continues": None}], ids=["rewinding", "held whole"])
def test_it_works_through_a_proxy(visit, habits):
    with connected("a| cat|.", "a| dog|.", **habits) as model, serving_model(model) as server:
        model.fake.obeys = lambda written: model.fake.model(written) | {" cat": -99}
        page = visit(server)
        page.fill("#prompt", "Hello")
        page.fill("#words", "cat")
        page.keyboard.press("Control+Enter")
        finished(page)
    assert (reply(page, "free"), reply(page, "ruled")) == ("a cat.", "a dog.")
    expect(page.locator("#ruled del")).to_contain_text("cat.")
    expect(page.locator(".remark")).to_have_count(0)
    if not habits:
        assert odds(page)["␣cat"] == ("95.3%", "banned")
