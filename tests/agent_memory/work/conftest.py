import pytest

from tests.tasks_fixture import Office


@pytest.fixture
def office(home):
    office = Office()
    with office.shelf:
        yield office


@pytest.fixture
def claude(office):
    return office.worker("claude-code:one")


@pytest.fixture
def codex(office):
    return office.worker("codex:two")


@pytest.fixture
def person(office):
    return office.worker()
