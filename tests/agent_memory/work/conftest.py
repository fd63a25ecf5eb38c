"""Fixtures for work: one store, and three callers of it."""

import pytest

from tests.tasks_fixture import TaskStore


@pytest.fixture
def task_store(home):
    task_store = TaskStore()
    with task_store.store:
        yield task_store


@pytest.fixture
def claude(task_store):
    """A Claude Code session of Ana's."""
    return task_store.worker("claude-code:one")


@pytest.fixture
def codex(task_store):
    """A Codex session of Ana's."""
    return task_store.worker("codex:two")


@pytest.fixture
def person(task_store):
    """Ana at a terminal."""
    return task_store.worker()
