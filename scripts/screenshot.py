"""Remakes the playground's picture.

screenshot.py http://127.0.0.1:8000 docs/interfaces/playground.png
"""

import shutil
import sys

from playwright.sync_api import sync_playwright


def main(url: str, path: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 740}, device_scale_factor=1.5)
        page.goto(url)
        page.get_by_role("button", name="Cut clichés").click()
        page.wait_for_selector(".picked")
        page.screenshot(path=path)


if __name__ == "__main__":
    main(*sys.argv[1:])
