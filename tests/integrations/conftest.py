import gc
import os
import sys
import warnings

import pytest

from tests.client.support import NO_TELEMETRY, client, shared_hub, view  # noqa: F401
from tests.integrations.suite.runtimes import IS_APART
from tests.integrations.vendors import vendor  # noqa: F401

os.environ.update(NO_TELEMETRY)
collect_ignore = [] if IS_APART else ["test_google_adk.py", "test_strands.py"]
IGNORED = [
    # An HTTP client that is cancelled as it connects leaves its socket to the garbage collector.
    "ignore:unclosed:ResourceWarning",
    # Once one handler has raised, LangChain drops the coroutines that it made for the others.
    "ignore:coroutine 'ahandle_event' was never awaited",
    # What the frameworks say of themselves, and of Anthropic's models and their settings.
    "ignore:Sampling parameters",
    "ignore:Model .* is deprecated",
    "ignore:Items? .* on TypedDict class",
    "ignore::pydantic.PydanticDeprecationWarning",
    "ignore:Inheritance class AiohttpClientSession",
    "ignore:The `plugins` argument is deprecated",
    "ignore:.EXPERIMENTAL.",
]


def pytest_itemcollected(item):
    if "setup" in item.fixturenames:
        item.add_marker(pytest.mark.filterwarnings(*IGNORED))


@pytest.fixture(scope="module")
def collected():
    """Collects what a module's cancelled runs have left, before it can warn in another's test."""
    yield
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gc.collect()


@pytest.fixture
def setup(request, client, vendor, caplog, monkeypatch, collected):  # noqa: F811
    """Makes a `Setup` for an agent in any framework, and checks that no hook failed."""
    # The frameworks are slow to load, and the other tests here need none.
    from tests.integrations.drivers.setup import Setup

    if "way" in request.fixturenames:
        request.getfixturevalue("way").load()
    if not IS_APART:
        from agents import set_tracing_disabled
        from agents.run import set_default_agent_runner

        monkeypatch.setattr("pydantic_ai.models.ALLOW_MODEL_REQUESTS", True)
        set_tracing_disabled(True)
    yield lambda **options: Setup(
        **{"client": client, "url": vendor.url, "requests": vendor.requests, **options}
    )
    if not IS_APART:
        set_default_agent_runner(None)
    if (litellm := sys.modules.get("hub.integrations.litellm")) is not None:
        litellm.SDK.reporter.is_on = False
    logged = [record for record in caplog.get_records("call") if record.name == "hub.client"]
    assert [record.exc_text for record in logged if record.exc_info] == []
