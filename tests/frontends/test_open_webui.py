"""The real Open WebUI, set up as the manual says, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from support import FRANCE, SMOL
from support.frontends import failures, open_webui, page_of
from support.servers import serving

pytestmark = pytest.mark.frontends

PATIENCE = 600_000  # ms; its built-in tools make a prompt of thousands of tokens


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (rules := tmp_path_factory.mktemp("rules") / "bans.txt").write_text("Paris\n")
    options = "--context", 8192, "--parallel", 2, "--rules", rules, "--continue-assistant"
    with serving("--model", SMOL, *options) as client:
        yield client
        assert not failures(client)


@pytest.fixture(scope="class")  # Playwright runs one browser at a time
def webui(server, tmp_path_factory):
    with open_webui(tmp_path_factory.mktemp("webui"), server) as started, page_of(started) as page:
        page.get_by_role("button", name="Okay, Let's Go!").click()
        yield page


@pytest.fixture
def page(webui):
    webui.locator("#sidebar-new-chat-button").first.dispatch_event("click")
    expect(webui.locator("#response-content-container")).to_have_count(0)
    return webui


@pytest.fixture
def plain(page):
    """A new chat without the built-in tools, and with its controls open."""
    if not (calling := page.get_by_label("Function Calling")).is_visible():
        page.get_by_role("button", name="Controls").first.click()
    for shown in ("Native", "Legacy"):
        calling.click()
        expect(calling).to_have_text(shown)
    return page


def finished(page):
    expect(page.locator("#continue-response-button")).to_be_visible(timeout=PATIENCE)
    return page.locator("#response-content-container").last.inner_text().strip()


def say(page, text):
    page.fill("#chat-input", text)
    page.keyboard.press("Enter")
    return finished(page)


class TestItsOpenAiConnection:
    def test_a_default_chat_with_its_tools_keeps_the_servers_ban(self, page, server):
        text = say(page, FRANCE)
        assert "capital of France" in text
        assert "Paris" not in text
        counts = re.findall(r"prompt=(\d+) .* rewinds=(\d+)", server.log())
        assert any(int(prompt) > 4096 and int(rewinds) for prompt, rewinds in counts)

    def test_continue_response_goes_on_from_the_reply(self, plain):
        assert say(plain, "Count from 1 to 50, with commas.") == "1, 2, 3, 4, 5, 6"
        plain.click("#continue-response-button")
        expect(plain.locator("#response-content-container")).to_contain_text(
            "1, 2, 3, 4, 5, 6, 7, 8"
        )
        finished(plain)

    def test_a_custom_parameter_bans_words_in_one_chat(self, plain):
        plain.get_by_role("button", name="Add Custom Parameter").click()
        plain.get_by_label("Custom Parameter Name").fill("bad_words")
        plain.get_by_label("Custom Parameter Value").fill('["capital"]')
        text = say(plain, FRANCE)
        assert "Fr" in text  # France, or French
        assert "capital" not in text


def test_its_ollama_connection_lists_the_model_and_keeps_the_servers_ban(server, tmp_path):
    with open_webui(tmp_path, server, as_ollama=True) as started, page_of(started) as page:
        page.get_by_role("button", name="Okay, Let's Go!").click()
        text = say(page, FRANCE)
    assert "capital of France" in text
    assert "Paris" not in text
    assert re.search(r"POST /api/chat 200 .* rewinds=[1-9]", server.log())
