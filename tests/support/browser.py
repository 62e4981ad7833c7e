import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
IN_A_BROWSER = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH or in CHROMIUM"),
]

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def finished(page):
    expect(page.locator("#ruled [role=status]")).to_contain_text("token")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
