import pytest
from playwright.sync_api import expect

from tests.browser.chromium import launch

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running, so it must be gone before any async test starts.
@pytest.fixture(scope="module")
def browser(require):
    with launch(require("chromium")) as browser:
        yield browser


@pytest.fixture
def complaints():
    """What the page logged as errors. A test that expects some takes them out."""
    return []


@pytest.fixture
def page(browser, complaints):
    """A tab that fails its test on any console error, or any request beyond loopback."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()

    def on_console(message):
        if message.type == "error":
            complaints.append(message.text)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            complaints.append(f"Outside request: {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: complaints.append(f"Uncaught: {error}"))
    yield page
    seen = list(complaints)
    context.close()
    assert seen == []
