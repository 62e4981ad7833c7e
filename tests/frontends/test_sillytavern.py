"""The real SillyTavern, set up as the manual says, in Chromium."""

import math
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support import FRANCE, PARIS, SMOL
from support.frontends import failures, page_of, sillytavern
from support.servers import serving

pytestmark = pytest.mark.frontends

CONTEXT = 1536


@pytest.fixture(scope="module")
def server():
    with serving("--model", SMOL, "--context", CONTEXT) as client:
        yield client
        assert not failures(client)


@pytest.fixture(scope="module")
def tavern(server, tmp_path_factory):
    with sillytavern(tmp_path_factory.mktemp("tavern")) as started, page_of(started) as page:
        page.click("dialog[open]:has(.onboarding) .popup-button-ok")
        with panel(page, "sys-settings"):
            page.select_option("#main_api", label="Text Completion")
            page.select_option("#textgen_type", label="llama.cpp")
            page.fill("#llamacpp_api_url_text", server.url)
            page.check("#context_size_derived")
            page.click("#api_button_textgenerationwebui")
            expect(page.locator("#textgenerationwebui_api .online_status_text")).to_have_text(SMOL)
        with panel(page, "advanced-formatting"):
            page.click("label[for=instruct_enabled]")
            for templates in ("#instruct_presets", "#context_presets"):
                page.select_option(templates, "ChatML")
        with panel(page, "user-settings"):
            page.check("#request_token_probabilities")
            page.check("#messageTokensEnabled")
        yield page


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def page(tavern, request):
    """A new chat with greedy replies, and no ban or bias."""
    with panel(tavern, "ai-config"):
        tavern.set_checked("#streaming_textgenerationwebui", request.param)
        for button in tavern.locator("#logit_bias_block_ooba .logit_bias_remove").all():
            button.click()
    adjust(tavern, amount_gen=16, temp=0, bans="")
    tavern.evaluate("SillyTavern.getContext().executeSlashCommandsWithOptions('/newchat')")
    return tavern


@contextmanager
def panel(page, name):
    toggle = page.locator(f"#{name}-button > .drawer-toggle")
    toggle.click()
    try:
        yield
    finally:
        toggle.click()


def adjust(page, bans=None, **sliders):
    with panel(page, "ai-config"):
        if bans is not None:
            page.fill("#banned_tokens_textgenerationwebui", bans)
        for name, value in sliders.items():
            box = page.locator(f"input[type=number][id^={name}_]:visible")
            box.fill(str(value))
            box.press("Enter")


def reply_after(page, *clicks):
    """Clicks, waits for the generation that this starts, and returns the last message."""
    with page.expect_request_finished(lambda r: r.url.endswith("/text-completions/generate")):
        for selector in clicks:
            page.click(selector)
    expect(page.locator("#mes_stop")).to_be_hidden()
    expect(page.locator("#send_but")).to_be_visible()
    return page.inner_text(".last_mes .mes_text")


def say(page, text=FRANCE):
    page.fill("#send_textarea", text)
    return reply_after(page, "#send_but")


def swipe(page):
    return reply_after(page, ".last_mes .swipe_right")


def test_it_learns_the_context_size(tavern):
    expect(tavern.locator("#max_context_counter")).to_have_value(str(CONTEXT))


def test_a_chat_has_its_token_counts_and_probabilities(page, server):
    assert say(page) == "The capital of France is Paris."
    expect(page.locator(".last_mes .tokenCounterDisplay")).to_have_text("7t")
    page.click("#options_button")
    page.click("#option_toggle_logprobs")
    tokens = page.locator("#logprobs_generation_output .logprobs_output_token")
    expect(tokens).to_have_text(["The", "·capital", "·of", "·France", "·is", "·Paris", "."])
    tokens.nth(5).click()
    best = page.locator(".logprobs_top_candidate").first
    expect(best).to_contain_text("Paris")
    shown = float(best.locator("span").last.inner_text().rstrip("%"))
    page.click("#logprobsViewerClose")
    with page.expect_request("**/text-completions/generate") as asked:
        swipe(page)
    direct = server.ok("/completion", **asked.value.post_data_json | {"stream": False})
    score = direct["completion_probabilities"][5]
    assert (score["id"], shown) == (PARIS, pytest.approx(100 * math.exp(score["logprob"]), abs=1))


def test_a_swipe_keeps_out_a_phrase_from_the_ban_box(page):
    assert "France is Paris" in say(page)
    adjust(page, bans='"france is paris"')
    text = swipe(page)
    assert text.startswith("The capital of")
    assert "france is paris" not in text.lower()
    expect(page.locator(".last_mes .swipes-counter").last).to_contain_text("2")


def test_unquoted_bans_and_biases_reach_this_models_tokens(page):
    assert "capital" in say(page)
    adjust(page, bans=f" capital\n[{PARIS}]")
    assert not {"capital", "Paris"} & set(swipe(page).strip(".").split()[1:])
    with panel(page, "ai-config"):
        page.click("#textgen_logit_bias_new_entry")
        page.fill("#logit_bias_block_ooba .logit_bias_text", "banana")
        page.fill("#logit_bias_block_ooba .logit_bias_value", "100")
    assert "banana banana" in swipe(page)


def test_continuing_a_reply_keeps_the_ban(page):
    adjust(page, bans='"dragon"')
    start = say(page, "Tell me a long story about a dragon.")
    text = reply_after(page, "#options_button", "#option_continue")
    assert text.startswith(start)
    assert len(text) > len(start) + 20
    assert "dragon" not in text.lower()


def test_several_swipes_at_once_with_adaptive_p(page):
    adjust(page, temp=1, adaptive_target=0.1, n=3)
    say(page, "Tell me a story.")
    adjust(page, adaptive_target=-0.01, n=1)
    swipes = page.evaluate("SillyTavern.getContext().chat.at(-1).swipes")
    assert len(set(filter(None, swipes))) == 3
