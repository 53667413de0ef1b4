import os

import pytest

from tests.client.support import NO_TELEMETRY, client, shared_hub, view  # noqa: F401
from tests.integrations.vendors import vendor  # noqa: F401

os.environ.update(NO_TELEMETRY)


@pytest.fixture
def setup(client, vendor, caplog, monkeypatch):  # noqa: F811
    """Makes a `Setup` for an agent in any framework, and checks that no hook failed."""
    # The frameworks are slow to load, and the other tests here need none.
    from agents import set_tracing_disabled
    from agents.run import set_default_agent_runner

    from tests.integrations.frameworks import Setup

    monkeypatch.setattr("pydantic_ai.models.ALLOW_MODEL_REQUESTS", True)
    set_tracing_disabled(True)
    yield lambda **options: Setup(**{"client": client, "url": vendor.url, **options})
    set_default_agent_runner(None)
    logged = [record for record in caplog.get_records("call") if record.name == "hub.client"]
    assert [record.exc_text for record in logged if record.exc_info] == []
