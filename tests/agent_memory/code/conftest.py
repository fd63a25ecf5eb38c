"""Fixtures that give each test a git repository of its own."""

import shutil

import pytest

from tests.agent_memory.code.repos import NOTIFY, SETTLE, Repo


@pytest.fixture(scope="session")
def first_commit(tmp_path_factory):
    """A repository with one commit of `ledger.py`, which is made once and then copied."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        return Repo(home / "shop").commit({"ledger.py": SETTLE + NOTIFY}).root


@pytest.fixture
def repo(first_commit, tmp_path, monkeypatch):
    """This test's own copy of that repository, which is also the working directory."""
    monkeypatch.chdir(shutil.copytree(first_commit, tmp_path / "shop"))
    return Repo(tmp_path / "shop")
