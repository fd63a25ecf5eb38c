"""Fixtures for the tests that run real agents' CLIs against a mock model."""

import psutil
import pytest

from tests.agents.machine import Machine
from tests.agents.model import serving


@pytest.fixture(scope="session", autouse=True)
def no_network():
    """Stop the run if any network interface other than loopback is up."""
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        pytest.exit("Real agents run only without a network. Use `make test-agents`.", 2)


@pytest.fixture
def machine(home):
    """A scratch machine with a running mock model."""
    with serving() as model:
        machine = Machine(home, model)
        yield machine
        machine.wait_for_ingest()


@pytest.fixture
def agent(request, machine):
    """A driver of the class that `with_agents` names."""
    return request.param(machine)
