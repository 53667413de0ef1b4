import contextlib
import gc
import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from hub.testing import Hub
from tests.hubs import ThreadHub
from tests.support import DATA

# The same examples every run: a property test that fails does so for everyone.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# No test reaches an outside server, and each SDK client would spend 30 ms loading the system's
# authorities. The file holds one certificate, whose key was never kept.
os.environ["SSL_CERT_FILE"] = str(DATA / "no-authority.pem")

# The agent frameworks put millions of objects on the heap, and each full collection walks them all.
gc.set_threshold(20_000, 10, 100)

# A shell's background job ignores Ctrl-C, and so would the commands that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, so that no worker ends long after the others."""
    longest = ("tests/integrations/", "tests/browser/", "tests/cluster/", "tests/engine/")
    items.sort(key=lambda item: not item.nodeid.startswith(longest))


@pytest.fixture
def start_hub(request):
    """Starts real hubs, and stops them after the test.

    Each runs in a thread, unless it is given an environment or the test is marked `process`.
    """
    is_marked = request.node.get_closest_marker("process") is not None
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            kind = Hub if is_marked or "env" in options else ThreadHub
            return stack.enter_context(kind(*flags, **options))

        yield start


@pytest.fixture
def hub(start_hub):
    return start_hub()


@pytest.fixture(scope="session")
def require():
    """Finds a program. Without it the test is skipped, except in CI."""

    def find(program):
        path = shutil.which(program, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if path is None:
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{program} is not on PATH; install it to run this test")
        return path

    return find
