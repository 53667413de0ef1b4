import secrets

import pytest

from tests.cluster.servers import Nats
from tests.support import ROOT


@pytest.fixture(scope="session")
def nats_program(require):
    return require("nats-server")


@pytest.fixture(scope="session")
def newest_nats_program(nats_program):
    """The one that scripts/newest-nats has fetched, if it has."""
    fetched = ROOT / ".venv" / "newest-nats" / "nats-server"
    return fetched if fetched.exists() else nats_program


@pytest.fixture(scope="module")
def nats(nats_program, tmp_path_factory):
    """Shared by a module's tests, each on its own stream. Its messages are small."""
    with Nats(nats_program, tmp_path_factory.mktemp("nats"), "max_payload: 64KB") as server:
        yield server


@pytest.fixture
def own_nats(nats_program, tmp_path):
    """For a test that stops it."""
    with Nats(nats_program, tmp_path / "nats") as server:
        yield server


@pytest.fixture
def stream():
    return f"test-{secrets.token_hex(4)}"
