"""The page, in real Chromium."""

import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from logitsmith import Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.http import streams

from support import tool
from support.browser import IN_A_BROWSER, finished
from support.playground import (
    DESKTOP,
    DROP,
    MARKUP,
    PHONE,
    beside,
    choose,
    compare,
    fill,
    is_in_view,
    odds,
    reply,
)
from support.scripted import Gated, answering, wanting
from support.servers import serving_model
from support.sources import chat_template
from support.upstream import connected

pytestmark = IN_A_BROWSER


def test_every_example_shows_a_difference_on_the_real_model(visit, server):
    page, replies = visit(server), {}
    expect(page.locator("#examples button")).not_to_have_count(0)
    for example in page.locator("#examples button").all():
        example.click()
        finished(page)
        replies[name := example.inner_text()] = reply(page, "ruled")
        assert "" != replies[name] != reply(page, "free"), name
        assert page.locator("#ruled :is(.steered, .undone)").count(), name
        assert page.locator("#free .steered").count() == 0
        expect(page.locator(".remark")).to_have_count(0)
    assert replies["Digits only"] == "1945"
    assert "sardines" in replies["Replace"]
    assert "seagulls" in replies["Require"]
    assert '"Lyon"' in replies["Tool call"]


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


def test_it_passes_over_keep_alives(visit, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.02)
    with connected("a| cat|.", pace=0.05) as model, serving_model(model) as server:
        page = visit(server)
        page.fill("#prompt", "Hello")
        page.fill("#words", "owl")
        page.keyboard.press("Control+Enter")
        finished(page)
    assert reply(page, "ruled") == "a cat."


def test_by_keyboard_alone(visit, toy):
    page = visit(toy)
    compare(page, words="cat")
    finished(page)
    page.focus("#save")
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
        ("biases", "cat = 500", "In “cat = 500”, the value must be from −100 to 100."),
        ("chars", "—, ;", "bans the comma too"),
        ("swaps", "cat", "as old = new"),
        ("swaps", "cat = owl", "its value 'owl' cannot be written"),
        ("required", "owl", "the required 'owl' cannot be written"),
        ("regex", "(a", "missing )"),
        (
            "json",
            '[{"action": "ban", "words": ["b"]}, {"action": "bam"}]',
            "Rule 2: unknown action",
        ),
        ("prompt", "", "Write a text"),
        ("json", "[{", "not JSON"),
        ("json", '{"action": "ban", "words": ["a\\": b"], "words": ["c"]}', "there twice"),
        ("json", '{"action": "ban", "token_regex": ["zzz"]}', "selects no token"),
        ("temperature", "-1", "greater than or equal to 0"),
        ("prompt", "x" * 300, "do not fit the context"),
    ],
)
def test_errors_and_warnings_stand_beside_their_field(visit, toy, field, text, message):
    page = visit(toy)
    compare(page, words="owl", **{field: text})
    expect(beside(page, field)).to_contain_text(message)
    expect(page.locator(".remark")).to_have_count(1)
    assert not re.search(r"rules\[|\badd\b", page.inner_text(".remark"))


def test_a_dropped_list_is_used_and_a_doubtful_one_is_not_guessed(visit, toy):
    page = visit(toy)
    page.evaluate(DROP, ["big owl, cat"])
    expect(beside(page, "choose")).to_contain_text("line 1")
    page.select_option("#format", "commas")
    expect(beside(page, "choose")).to_contain_text("bans 2 phrases")
    compare(page)
    finished(page)
    assert reply(page, "ruled") == "a dog."


def test_two_dropped_lists_are_refused(visit, toy):
    page = visit(toy)
    page.evaluate(DROP, ["owl", "cat"])
    compare(page)
    expect(beside(page, "choose")).to_contain_text("One list at a time")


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


def test_a_reload_keeps_the_form_and_its_list_but_never_the_key(visit, scripted):
    with serving_model(scripted, api_key="sesame") as server:
        page = visit(server)
        page.fill("#key", "sesame")
        page.evaluate(DROP, ["big owl, cat"])
        page.select_option("#format", "commas")
        compare(page, biases="perhaps = -3", pasted="A cat", seed="5")
        finished(page)
        request = page.inner_text("#snippet")
        page.reload()
        expect(page.locator("#key")).to_be_visible()
        assert page.input_value("#key") == ""
        assert "sesame" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        page.fill("#key", "sesame")
        page.click("#run")
        finished(page)
        assert (page.inner_text("#snippet"), reply(page, "ruled")) == (request, "a dog.")
        assert page.input_value("#pasted") == "A cat"


def test_a_list_that_is_too_large_to_keep_is_asked_for_again(visit, toy):
    page = visit(toy)
    page.evaluate("localStorage.filler = sessionStorage.filler = 'x'.repeat(5_100_000)")
    page.evaluate(DROP, ["cat\n" * 50_000])
    expect(beside(page, "choose").first).to_contain_text("Read slop.txt")
    page.fill("#words", "owl")
    page.reload()
    expect(beside(page, "choose")).to_contain_text("too large to keep")
    assert page.input_value("#words") == "owl"


def test_an_example_leaves_a_way_back_to_each_edited_form(visit, toy):
    page = visit(toy)
    examples, back = page.locator("#examples button"), page.locator("#back")
    examples.nth(1).click()
    expect(back).to_be_hidden()
    page.evaluate(DROP, ["cat"])
    page.fill("#words", "first")
    for number in (2, 3):
        examples.nth(number).click()
    expect(page.locator("#file-name")).to_be_empty()
    page.fill("#words", "second")
    page.reload()
    back.click()
    expect(beside(page, "choose")).to_contain_text("bans 1 phrase")
    assert page.input_value("#words") == "first"
    back.click()
    assert page.input_value("#words") == "second"


def test_saved_rules_load(visit, toy, tmp_path):
    page = visit(toy)
    page.fill("#words", "")
    page.click("#save")
    expect(beside(page, "save")).to_contain_text("no rules")
    page.evaluate(DROP, ["owl"])
    fields = {"words": "café", "biases": "maybe = -3", "swaps": "log in = sign in", "regex": "a+b"}
    for name, text in {"prompt": "", "required": "refund", **fields}.items():
        fill(page, name, text)
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    expected = Rules().ban(words=["café"]).ban(regex=["a+b"]).add(-3, words=["maybe"])
    expected = expected.replace("sign in", words=["log in"]).require(words=["refund"])
    assert Rules.load(path).to_json() == expected.ban(words=["owl"]).to_json()


@pytest.mark.parametrize(
    ("bias", "text", "shares", "note"),
    [
        ("cat = -0.5", "a cat.", ("62.2%", "37.8%"), "bias −0.5 on “cat”, and it stayed"),
        ("cat = -3", "a dog.", ("11.9%", "88.1%"), "bias −3 on “cat”, and it was taken back"),
        ("dog = -2", "a cat.", ("95.3%", "4.7%"), "taken to end its word"),
        ("dog = 1.5", "a dog.", ("37.8%", "62.2%"), "taken to end its word"),
    ],
)
def test_the_odds_show_what_a_bias_does_and_its_changes_are_marked(visit, bias, text, shares, note):
    with wanting("a| cat|.", "a| dog|.", gap=1) as model, serving_model(model) as server:
        page = visit(server)
        compare(page, biases=bias)
        finished(page)
    assert reply(page, "ruled") == text
    assert page.locator("#ruled .steered").all_text_contents() == [" dog"] * (text == "a dog.")
    page.locator("#ruled .token").nth(1).click()
    shown = odds(page)
    assert (shown["␣cat"], shown["␣dog"]) == (("73.1%", shares[0]), ("26.9%", shares[1]))
    expect(page.locator("#odds .note")).to_contain_text(note)
    expect(page.locator("#selected h3")).to_contain_text("bias ")


def test_an_edited_list_is_read_again_and_a_format_is_for_one_file(visit, toy, tmp_path):
    page, first, second = visit(toy), tmp_path / "first.txt", tmp_path / "second.json"
    first.write_text("big owl, cat")
    choose(page, first)
    page.select_option("#format", "commas")
    expect(beside(page, "choose")).to_contain_text("bans 2 phrases")
    first.write_text("big owl, cat, dog")
    choose(page, first)
    expect(beside(page, "choose")).to_contain_text("bans 3 phrases")
    second.write_text('["cat"]')
    choose(page, second)
    expect(beside(page, "choose")).to_contain_text("bans 1 phrase")
    assert page.input_value("#format") == ""


def test_a_malformed_line_leaves_nothing_stale(visit, toy):
    page = visit(toy)
    compare(page, words="cat")
    finished(page)
    fill(page, "biases", "cat: lots")
    expect(page.locator("#copy")).to_be_disabled()
    expect(page.locator("#snippet")).to_have_text("Biases: Write “cat: lots” as word = value.")
    page.click("#run")
    expect(beside(page, "biases")).to_be_visible()
    expect(page.locator("#selected article, #odds table, .token")).to_have_count(0)
    fill(page, "biases", "")
    expect(page.locator("#copy")).to_be_enabled()


def test_an_empty_prompt_is_not_sent(visit, toy):
    page = visit(toy)
    page.fill("#prompt", " \n")
    page.click("#run")
    expect(beside(page, "prompt")).to_have_text("Write a prompt first.")


def test_a_stopped_character_and_a_phrase_are_put_in_words(visit):
    with wanting([b"a", b"\xf0\x9f", b"\xa6", b"\x8a"], "a|!") as m, serving_model(m) as server:
        page = visit(server)
        compare(page, words="big owl", classes="emoji")
        finished(page)
    expect(page.locator("#ruled del")).to_have_text("(unfinished character)")
    expect(page.locator("#legend")).to_contain_text("taken back")
    expect(page.locator("#selected article").first).to_contain_text("It acts on the text")
    assert not re.search(r"\b0 tokens", page.inner_text("#selected"))


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_change_late_in_a_long_reply_is_on_screen_with_its_odds(visit, viewport):
    start = "|".join(f" line {number}\n" for number in range(40))
    with wanting(f"{start}| cat|.", f"{start}| dog|.") as model, serving_model(model) as server:
        page = visit(server, viewport=viewport)
        compare(page, words="cat")
        finished(page)
    assert is_in_view(page, ".picked")
    assert is_in_view(page, "#odds .drawn") or viewport == PHONE
    page.locator("#free .token").first.click()
    expect(page.locator("#odds .chip").first).to_have_text("␣line␣0↵")
    assert is_in_view(page, "#odds .drawn")


def test_replacements_required_words_and_a_halt_are_shown(visit):
    with wanting("🦊| big| cat|.") as model, serving_model(model) as server:
        page = visit(server)
        compare(page, swaps="cat = owl", required="big")
        finished(page)
        expect(page.locator("#ruled .cause")).to_have_text("replace “cat”")
        assert "".join(page.locator("#ruled .dictated").all_text_contents()).startswith(" owl")
        assert page.locator("#ruled .required").all_text_contents() == [" big"]
        expect(page.locator("#selected h3").first).to_have_text("replace words “cat” with “owl”")
        compare(
            page, swaps="", required="", json='{"action": "halt", "words": ["cat"], "value": "No"}'
        )
        finished(page)
        expect(page.locator("#ruled .reply")).to_have_text("🦊 big cat.halt at “cat” No")
        expect(page.locator("#ruled [role=status]")).to_contain_text("ended by a rule")


def test_a_count_ends_the_reply_and_judges_a_pasted_text(visit):
    with wanting("I| ran|.| It| hid| well|.") as model, serving_model(model) as server:
        page = visit(server)
        compare(page, counts="At most 4 words\n1 to 3 sentences")
        finished(page)
        expect(page.locator("#ruled .reply")).to_have_text(
            "I ran. It hid wellfor “at most 4 words”"
        )
        expect(page.locator("#selected")).to_contain_text("The answer has 1 to 3 sentences.")
        fill(page, "counts", "at most 2 words per sentence\n2 bullets")
        page.fill("#pasted", "I ran. It hid well.")
        expect(page.locator("#matches mark")).to_have_text(["well."])
        expect(page.locator("#matches")).to_contain_text("It needs at least 2 bullets.")
        fill(page, "counts", "short")
        expect(page.locator("#matches")).to_contain_text("Counts: Write “short” as in")


def test_a_tool_call_stands_apart_with_its_rewinds(visit):
    call = '<¦tool_call>¦\n{"name": "send", "arguments": {"body": "¦%s¦"}}\n¦</tool_call>'
    template = chat_template("Qwen-Qwen2.5-7B-Instruct")
    with answering(template, call % "cat", call % "dog") as model, serving_model(model) as server:
        page = visit(server)
        fill(page, "tools", json.dumps(tool("send", body={"type": "string"})))
        page.fill("#words", "cat")
        page.click("#run")
        finished(page)
    expect(page.locator("#ruled .called")).to_have_text('send({"body": "dog"})')
    block = page.locator("#ruled").get_by_role("group", name="Tool call", exact=True)
    expect(block).to_contain_text("<tool_call>")
    expect(block.locator("del")).to_contain_text("cat")
    assert page.locator("#free .steered").count() == 0


def test_rules_are_tried_on_a_pasted_text(visit, toy):
    page = visit(toy)
    fields = {"prompt": "", "regex": r"\d+ \w+", "swaps": "log in = sign in", "required": "refund"}
    for name, text in {**fields, "words": MARKUP, "pasted": f"🦊 Log in, 12 owls {MARKUP}"}.items():
        fill(page, name, text)
    expect(page.locator("#matches mark")).to_have_text(["Log in", "12 owls", MARKUP])
    expect(page.locator("#matches .cause")).to_have_text(["→ “Sign in”", r"\d+ \w+", MARKUP])
    expect(page.locator("#matches")).to_contain_text("3 matches.The required “refund” is missing.")
    assert page.locator("main img").count() == 0
    fill(page, "biases", "owls = -3")
    fill(page, "regex", "")
    expect(page.locator("#matches .soft + .cause")).to_have_text("owls = −3")
    fill(page, "regex", "(a")
    expect(page.locator("#matches")).to_contain_text("Ban regexes: ")
    expect(page.locator("#regex")).to_be_focused()


def test_detectors_mask_a_pasted_text(visit, toy):
    page = visit(toy)
    fill(page, "masked", "email, phone")
    page.fill("#pasted", "Order 1234567, ada@example.org, +44 20 7946 0958")
    expect(page.locator("#matches mark")).to_have_text(["ada@example.org", "+44 20 7946 0958"])
    fill(page, "masked", "mail")
    expect(page.locator("#matches")).to_contain_text("Detectors: there is no detector 'mail'")


def test_what_the_servers_rules_took_back_is_withheld(visit, scripted):
    with serving_model(scripted, rules=rules_of(Rules().ban(words=["cat"]))) as server:
        page = visit(server)
        compare(page)
        finished(page)
    expect(page.locator("#ruled .reply")).to_have_text("a(withheld)the server's rule dog.end")
    assert "cat" not in page.inner_text("#comparison")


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
