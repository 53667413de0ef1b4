import pytest

from tests.engine.bench import Bench


@pytest.fixture
def bench():
    return Bench()
