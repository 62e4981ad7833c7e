import pytest

from support.browser import chromium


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
