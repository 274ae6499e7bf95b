import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser):
    """Opens a file, or a folder's report. A complaint, a dialog or a request for anything but a
    local page fails the test."""
    pages, troubles = [], []

    def check_request(request):
        if not (request.is_navigation_request() and request.url.startswith("file:")):
            troubles.append(request.url)

    def open_page(path, **device):
        pages.append(page := browser.new_page(**device))
        page.set_default_timeout(180_000)
        page.on("console", lambda said: said.type in ("error", "warning") and troubles.append(said))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog) or dialog.dismiss())
        page.on("request", check_request)
        page.goto((path / "report.html" if path.is_dir() else path).as_uri())
        page.locator(".plot:not(.drawn)").first.wait_for(state="detached")
        return page

    yield open_page
    assert troubles == []
    for page in pages:
        page.close()
