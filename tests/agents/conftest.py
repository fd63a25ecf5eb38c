import psutil
import pytest

from tests.agents.machine import Machine
from tests.agents.model import serving


@pytest.fixture(scope="session", autouse=True)
def no_network():
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        pytest.exit("Real agents run only without a network. Use `make test-agents`.", 2)


@pytest.fixture
def machine(home):
    with serving() as model:
        yield (machine := Machine(home, model))
        machine.settle()


@pytest.fixture
def agent(request, machine):
    """A driver, of the kind that `with_agents` names."""
    return request.param(machine)
