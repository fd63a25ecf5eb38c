"""Fixtures for teams. A test that takes `server` or `backend` runs on SQLite and on PostgreSQL."""

import os
import shutil
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from agent_memory.team.client import search
from agent_memory.team.server.backend import TEAM_SPACE, open_backend, open_postgres
from tests.agent_memory.team.machines import Server
from tests.postgres import running_postgres
from tests.web_server import serving


@pytest.fixture(scope="session")
def cluster():
    """One PostgreSQL server for all the tests."""
    with running_postgres(fsync="off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def template_url(cluster):
    """A database with pgvector and the server's own tables, but with no rows and no space yet.

    A module that tests how those are made overrides this fixture with a blank database.
    """
    url = cluster.new_database()
    with closing(open_postgres(url)) as backend:
        with backend.accounts.writing():
            pass
        # Reading a space that does not exist makes the empty tables that stand in for it.
        store = backend.store(TEAM_SPACE)
        with store.reading(None), store.knowledge.reading():
            pass
    return url


@pytest.fixture
def postgres_url(cluster, template_url):
    """A new database, dropped right after the test, while its files are still quick to delete."""
    url = cluster.new_database(template_url)
    yield url
    cluster.drop(url)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database_url(request):
    """Runs a test once with None, for SQLite, and once with a PostgreSQL database."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def server_home(tmp_path):
    """The server's folder. It embeds nothing, unless a test also takes `embedding`."""
    home = Home(tmp_path / "server")
    home.create()
    home.config.write_text("[embedding]\nenabled = false\n")
    return home


@pytest.fixture
def embedding(server_home, prepared_models, monkeypatch):
    """Turns embedding on for the server, and gives it the model."""
    # The first search loads the model, which can outlast a member's deadline on a busy machine.
    monkeypatch.setattr(search, "READ_SECONDS", 60)
    server_home.config.unlink()
    shutil.copytree(prepared_models, server_home.models, copy_function=os.link)


@pytest.fixture
def backend(server_home, database_url):
    """The server's storage, with no server running."""
    with open_backend(server_home, database_url) as backend:
        yield backend


@pytest.fixture
def server(server_home, database_url, tmp_path):
    """A running team server."""
    with serving(home=server_home, database_url=database_url) as site:
        yield Server(site, tmp_path)
