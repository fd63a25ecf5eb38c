import pytest

from pipeline.clock import now
from tests.agent_memory.server.assistant import Assistant
from tests.web_server import serving


class Clock:
    def __init__(self):
        self.now = now()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def site(home, clock):
    with serving(clock) as site:
        yield site


@pytest.fixture
def assistant(site):
    """Registered, and not yet connected."""
    return Assistant(site)
