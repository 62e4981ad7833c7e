"""The playground before real processes, in real Chromium."""

import pytest
from playwright.sync_api import expect

from support import SMOL
from support.browser import IN_A_BROWSER, finished
from support.playground import compare, odds, reply
from support.servers import LLAMA_SERVER, foreign_server, serving, serving_model
from support.sources import official_gguf
from support.upstream import connected

pytestmark = IN_A_BROWSER


@pytest.mark.torch
@pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on PATH or in LLAMA_SERVER")
def test_every_example_that_a_proxy_offers_works_before_llama_server(visit):
    model = official_gguf()
    with (
        foreign_server(LLAMA_SERVER, "--model", model, "--parallel", 2) as upstream,
        serving("--upstream", upstream.url) as server,
    ):
        page = visit(server)
        expect(page.get_by_role("button", name="Nudge")).to_be_visible()
        for example in page.locator("#examples button").all():
            example.click()
            finished(page)
            assert "" != reply(page, "ruled") != reply(page, "free"), example.inner_text()
            expect(page.locator(".remark.error")).to_have_count(0)


def test_a_proxy_shows_only_what_is_known_of_the_odds(visit):
    replies = ["a| cat|.", "a| dog|.", "a| rat|."]
    with connected(*replies) as model, serving_model(model) as server:
        page = visit(server)
        page.fill("#prompt", "Hello")
        page.get_by_role("button", name="+ Characters").click()
        page.fill("#chars", "t")
        page.click("#run")
        finished(page)
        expect(page.get_by_role("button", name="Tool call")).to_have_count(0)
    after = [odds(page)[token][1] for token in ("␣cat", "␣dog", "␣rat")]
    assert after == ["banned", "allowed", "banned"]


def test_a_server_that_dies_is_said_to_have_gone(visit):
    with serving("--model", SMOL, "--context", 2048, "--parallel", 2) as server:
        page = visit(server)
        compare(page, prompt="1, 2, 3, 4, 5, 6, 7,", max_tokens="2000")
        expect(page.locator("#ruled .token").first).to_be_visible()
        server.process.kill()
        expect(page.locator(".remark.error")).to_contain_text("The server went away")
