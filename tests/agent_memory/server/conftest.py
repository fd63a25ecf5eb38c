"""Fixtures for a server whose clock the test sets, and for a web assistant that uses it."""

import pytest

from pipeline.clock import now
from tests.agent_memory.server.assistant import Assistant
from tests.web_server import serving


class Clock:
    """A clock that moves only when a test changes `now`."""

    def __init__(self):
        self.now = now()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def site(home, clock):
    """A running server on the test's clock."""
    with serving(clock) as site:
        yield site


@pytest.fixture
def assistant(site):
    """A web assistant that has registered, and has not yet been approved."""
    return Assistant(site)
