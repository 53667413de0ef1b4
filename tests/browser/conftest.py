import pytest
from playwright.sync_api import expect

from tests.browser.chromium import DESKTOP, launch
from tests.support import event

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running, so it must be gone before any async test starts.
@pytest.fixture(scope="module")
def browser(require):
    # The same engine as `chromium`, without the windows that double the cost of each tab.
    with launch(require("chromium-headless-shell")) as browser:
        yield browser


@pytest.fixture
def complaints():
    """What the page logged as errors. A test that expects some takes them out."""
    return []


@pytest.fixture
def device():
    """The browser's screen. A test chooses another by giving this name a parameter."""
    return DESKTOP


@pytest.fixture
def page(browser, device, complaints):
    """A tab that fails its test on any console error, or any request beyond loopback."""
    context = browser.new_context(**device)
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


RULES = """
[[rules]]
kind = "input_needed"
agent = "late-*"
after = "1ms"

[[rules]]
kind = "budget_exceeded"
agent = "spender*"
cost-usd = 0.1
"""


@pytest.fixture
def shared(start_hub, page, tmp_path):
    """A hub with the rules that most of these tests share. It has no runs."""
    settings = tmp_path / "hub.toml"
    settings.write_text(RULES)
    hub = start_hub("--config", settings, "--lost-after", "100ms")
    # This starts no run, but makes a source known. With none, the page would open on Connect.
    hub.send([event("run_heartbeat", everyMs=1000)])
    yield hub
    # The page would report the hub's stop as an error.
    page.goto("about:blank")
