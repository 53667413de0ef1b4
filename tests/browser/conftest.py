import httpx2
import pytest
from playwright.sync_api import expect

from hub.testing import Hub
from tests.browser.chromium import DESKTOP, launch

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


@pytest.fixture(scope="session")
def _shared_hub(tmp_path_factory):
    settings = tmp_path_factory.mktemp("browser") / "hub.toml"
    settings.write_text(RULES)
    with Hub("--config", settings, "--lost-after", "100ms") as hub:
        yield hub


@pytest.fixture
def shared(_shared_hub, page):
    """One hub for many tests, since starting one takes longer than most of them. It has no runs."""
    hub = _shared_hub
    yield hub
    page.goto("about:blank")
    with httpx2.Client(base_url=hub.url, trust_env=False) as http:
        for silence in hub.get("/api/silences")["silences"]:
            http.delete(f"/api/silences/{silence['id']}")
        for run in hub.get("/api/runs", limit=1000)["runs"]:
            if run["endedAtMs"] is None:
                http.post(f"/api/runs/{run['id']}/commands", json={"action": "end"})
            http.delete(f"/api/runs/{run['id']}")
