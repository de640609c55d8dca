"""Open a report in headless Chromium, as a reader would.

    text = check_page(path)                                  # the visible text, charts included
    check_page(path, width=PHONE, screenshot="phone.png")
    with open_page(path) as page:                            # a Playwright page
        page.locator(".chart svg").first.hover()

Each fails on a console warning, a dialog, a network request, a chart that was not drawn, or a page
wider than the window. The test is skipped where there is no Chromium.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

LAPTOP = 1280
PHONE = 390
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def open_page(path, *, width=LAPTOP, **device):
    """Yield the page once its charts are drawn, and check it on leaving.

    `device` holds options of Playwright's `new_page`, such as `has_touch`.
    """
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    address = Path(path).resolve().as_uri()
    faults = []

    def on_console(message):
        if message.type in ("error", "warning"):
            faults.append(f"console: {message.text}")

    def on_request(request):
        if request.url != address and not request.url.startswith(("data:", "blob:")):
            faults.append(f"request: {request.url}")

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_QUIET) as browser,
    ):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **device)
        page.set_default_timeout(180_000)
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        page.goto(address)
        assert not faults, faults
        if page.locator(".chart").count():
            page.wait_for_selector("body[data-drawn]")
        yield page
        assert not faults, faults
        assert page.locator(".chart:not(:has(svg))").count() == 0, "a chart was not drawn"
        page_width = page.evaluate("document.documentElement.scrollWidth")
        assert page_width <= width, f"the page is {page_width} pixels wide in a window of {width}"


def check_page(path, *, width=LAPTOP, screenshot=None):
    """Check a page, and return its visible text. `screenshot` is a PNG path for all of it."""
    with open_page(path, width=width) as page:
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        return page.inner_text("body")
