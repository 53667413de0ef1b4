import pytest

from hub.testing import Hub


@pytest.fixture(scope="module")
def shared_hub():
    with Hub() as hub:
        yield hub
