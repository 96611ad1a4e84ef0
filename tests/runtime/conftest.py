import pytest
from runtime import untrained
from worlds import plain


class Clock:
    def __init__(self):
        self.now_s = 100.0

    def __call__(self):
        return self.now_s


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def model():
    """foresight for a client without telemetry. Its tasks have a deadline of 2 s."""
    return untrained.foresight(plain(observations="client"))
