"""Transactions in a space's knowledge database, in SQLite and in PostgreSQL alike."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.memory import word_index
from agent_memory.team.server.backend import open_backend
from sinks.errors import StoreError
from tests.postgres import BLANK


@pytest.fixture
def template_url(cluster):
    """The blank database, from which these tests start."""
    return cluster.url(BLANK)


@pytest.fixture
def db(backend):
    """The knowledge database of the team's space."""
    return backend.store("team").knowledge


def projects(db):
    """Return the names in the `projects` table, as the database sorts them."""
    with db.reading() as sql:
        return [name for (name,) in sql.rows("SELECT project FROM projects ORDER BY project")]


def add_project(sql, project):
    sql.run("INSERT INTO projects VALUES (?, '', NULL)", project)


def test_a_space_is_empty_until_its_first_write_makes_it(backend, db):
    assert (projects(db), db.exists(), backend.spaces()) == ([], False, [])
    with db.writing() as sql:
        add_project(sql, "shop")
    assert (projects(db), db.exists(), backend.spaces()) == (["shop"], True, ["team"])
    assert projects(backend.store("who_other").knowledge) == []


@pytest.mark.postgres
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_two_parts_of_a_space_can_be_made_at_once(backend):
    together = threading.Barrier(2)

    def write_knowledge(space):
        together.wait()
        with backend.store(space).knowledge.writing():
            pass

    def write_history(space):
        together.wait()
        backend.replica(space).receive("ana", [])

    spaces = [f"who_{number}" for number in range(6)]
    with ThreadPoolExecutor(2) as pool:
        for space in spaces:
            for made in [pool.submit(write, space) for write in (write_knowledge, write_history)]:
                made.result()
    assert backend.spaces() == spaces


def test_a_block_inside_another_is_undone_with_it(db):
    def fail_late():
        with db.writing():
            with db.writing() as sql:
                add_project(sql, "shop")
            raise KeyError

    with pytest.raises(KeyError):
        fail_late()
    assert projects(db) == []


def test_writers_through_two_servers_take_turns(server_home, database_url):
    def count_up(_):
        with open_backend(server_home, database_url) as backend:
            for _ in range(10):
                with backend.accounts.writing() as sql:
                    add_project(sql, f"{len(sql.rows('SELECT 1 FROM projects')):02}")
            return projects(backend.accounts)

    with ThreadPoolExecutor() as threads:
        assert max(threads.map(count_up, range(2)), key=len) == [f"{n:02}" for n in range(20)]


def test_a_write_that_can_be_left_does_not_wait_for_another(backend, db):
    def try_to_write():
        other = backend.store("team").knowledge
        with other.if_free(), other.writing() as sql:
            add_project(sql, "late")

    with db.writing() as sql:
        add_project(sql, "first")
        thread = threading.Thread(target=try_to_write)
        thread.start()
        thread.join()
    assert projects(db) == ["first"]


def test_text_sorts_by_its_bytes(db):
    names = ["a/b", "B", "a0", "a b", "é", "z"]
    with db.writing() as sql:
        for name in names:
            add_project(sql, name)
    assert projects(db) == sorted(names)


@pytest.mark.parametrize("term", ["retries", "billing settle py", "http header", "école", "東 京"])
def test_memories_are_found_by_their_words(db, term):
    with db.writing() as sql:
        word_index.add(
            sql, "one", "a.md", "Retry in src/billing/settle.py\0 parseHTTPHeader École 東京"
        )
        word_index.add(sql, "two", "b.md", "settle the billing")
        assert word_index.matching(sql, term) == [word_index.number_of(sql, "one")]


@pytest.mark.parametrize("url", ["mysql://a:s3cret@b/c", "postgresql://a:s3cret@127.0.0.1:1/c"])
def test_a_database_that_cannot_be_had_is_reported_without_its_password(server_home, url):
    with pytest.raises(StoreError) as failure, open_backend(server_home, url):
        pass
    assert "s3cret" not in str(failure.value)
