import pytest

from tests.hubs import ThreadHub


@pytest.fixture(scope="module")
def shared_hub():
    with ThreadHub() as hub:
        yield hub
