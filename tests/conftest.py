import contextlib
import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from hub.testing import Hub

# The same examples every run: a property test that fails does so for everyone.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def start_hub():
    """Starts real hubs, and stops them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Hub(*flags, **options))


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
