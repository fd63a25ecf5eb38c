"""Searching the commands that agents ran, and what came back."""

import random
import sqlite3
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from agent_memory.recall.service import Filters, SearchService
from sinks.sqlite.database import connect
from sinks.sqlite.repair.integrity import in_full_text_indexes
from sinks.tools import excerpts
from tests.older_stores import downgrade_history
from tests.support import (
    Conversation,
    call_tool,
    configure,
    every_byte,
    ingest,
    owner_store,
    run,
    run_json,
)

ERROR = "/home/dev/shop/db/pool.py:41: OperationalError: no such table: basket_items (id 9f3c2ab1)"
AGAIN = "/srv/ci/x/pool.py:977: OperationalError: no such table: basket_items (id 07d1e5f2aa)"
HASH = "4be91c07d2a35f6e8b1c9d0a7f3e5b2c8d4a6f10"
FILLER = "compiled one more module\n" * 400


def bash(talk, command, output, failed=False):
    return talk.call("Bash", {"command": command}, output, failed)


def found(query, scan=False, **filters):
    with owner_store() as store:
        return SearchService(store).search_tools(query, Filters(**filters), 10, scan)


def summaries(query, **options):
    results = found(query, **options)
    return [] if results.weak else [hit.use.summary for hit in results.hits]


@pytest.fixture
def shop(home):
    talk = Conversation(home, "shop").say("Make the tests pass")
    bash(talk, "pytest -q", f"Exit code 1\n{ERROR}", failed=True)
    talk.record("assistant", "The schema is behind.")
    bash(talk, "alembic upgrade head", "Running upgrade")
    bash(talk, "git commit -m 'Add baskets'", f"[main {HASH[:7]}] Add baskets")
    bash(talk, "make", f"{FILLER}See https://ci.example.com/runs/8812\nquokka\n{FILLER}")
    bash(talk, "./deploy", '{"output":"Starting\\nquota reached"}')
    talk.call("Read", {"file_path": "/home/dev/shop/zoo.py"}, "def feedTheWombats(): ...")
    talk.call("Edit", {"file_path": "/home/dev/shop/db/baskets.py", "new_string": "x"}, "ok")
    other = Conversation(home, "blog", cwd="/home/dev/blog").say("And here?")
    bash(other, "./manage.py check", "/srv/ci/x/app.py:977: no such table: posts", failed=True)
    ingest()
    return talk


def test_an_error_is_found_although_its_numbers_directories_and_ids_differ(shop):
    result = run_json("search", "--in", "tools", AGAIN)
    hit = result["hits"][0]
    assert not result["weak"]
    assert (hit["session"], hit["kind"]) == (shop.name, "tool_result")
    assert (hit["tool"], hit["command"], hit["failed"]) == ("Bash", "pytest -q", True)
    steps = ["assistant: The schema is behind.", "$ alembic upgrade head"]
    assert [step["text"] for step in hit["next"]] == steps
    for shown in (
        run("search", "--in", "tools", AGAIN).stdout,
        call_tool("search", query=AGAIN, mode="keyword", **{"in": "all"}),
    ):
        parts = ["(failed)", "$ pytest -q", "basket_items", "next: $ alembic upgrade head"]
        assert sorted(parts, key=shown.index) == parts


def test_commands_hashes_paths_and_addresses_are_found(shop):
    for query, summary in {
        "alembic upgrade": "$ alembic upgrade head",
        HASH: "$ git commit -m 'Add baskets'",
        f"commit {HASH[:9]}": "$ git commit -m 'Add baskets'",
        "db/baskets.py": "edit db/baskets.py",
        "quota": "$ ./deploy",
        "zoo.py": "Read file_path: /home/dev/shop/zoo.py",
        "https://ci.example.com/runs/8812": "$ make",
    }.items():
        assert summaries(query)[0] == summary, query
    hit = found("alembic upgrade head").hits[0]
    assert (hit.kind, hit.quotation.count("alembic")) == ("tool_call", 1)


def test_what_never_happened_is_weak(shop):
    for query in ("kubectl: the table of pods is not ready", "commit 0badc0de", "", "* \" ' \0"):
        assert found(query).weak, query
    assert found("https://ci.example.com/runs/8813").weak


def test_a_scan_reaches_what_the_index_leaves_out(shop):
    for query in ("quokka", "feedTheWombats", "wombats"):
        assert (found(query).hits, found(query).suggestion) == ([], "scan")
        assert summaries(query, scan=True)
    assert "quokka" in run("search", "--scan", "quokka").stdout


def test_filters_apply(shop):
    assert summaries("no such table", project="blog") == ["$ ./manage.py check"]
    assert summaries("no such table", project="blog", scan=True) == ["$ ./manage.py check"]
    assert summaries("no such table", session="shop", branch="main") == ["$ pytest -q"]
    assert not summaries("no such table", branch="other")
    assert not summaries("no such table", since="2026-04")
    assert "role" in run("search", "--in", "tools", "--role", "user", "x", check=False).stderr


def test_a_plain_search_says_when_tool_use_matches_better(shop):
    done = run("search", "--mode", "keyword", AGAIN)
    assert "--in tools" in done.stderr
    assert "pytest" not in done.stdout
    for query in (HASH, AGAIN.replace("pool", "make")):
        assert 'in="tools"' in call_tool("search", query=query, mode="keyword"), query
    shop.say("Then I ran alembic upgrade head")
    ingest()
    for query in ("alembic upgrade head", "schema"):
        assert "tools" not in call_tool("search", query=query, mode="keyword")


def test_repeats_forks_and_our_own_searches_are_not_hits(shop):
    bash(shop, "pytest -x", ERROR, failed=True)
    bash(shop, f"agent-memory search --in tools '{AGAIN}'", "No matches.")
    shop.fork("copy").say("Again")
    ingest()
    hits = [hit for hit in found(AGAIN).hits if "basket_items" in hit.snippet]
    assert [(hit.session.name, hit.use.command) for hit in hits] == [(shop.name, "pytest -x")]


def test_a_result_that_arrives_after_its_call_is_one_hit_with_it(home):
    talk = Conversation(home, "slow").say("Deploy")
    call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "helm rollback"}}
    talk.record("assistant", [call])
    ingest()
    assert [hit.use.failed for hit in found("helm rollback").hits] == [None]
    result = {"type": "tool_result", "tool_use_id": "c", "content": "timed out", "is_error": True}
    talk.record("user", [result])
    ingest()
    for query in ("helm rollback", "helm timed out"):
        assert [hit.use.failed for hit in found(query).hits] == [True]


def test_an_older_store_answers_at_once_and_is_indexed_by_the_next_pass(shop):
    shop.path.unlink()
    downgrade_history(Home().history, 4)
    assert summaries(AGAIN)[0] == "$ pytest -q"
    assert "alembic" not in indexed_words()
    ingest()
    assert "alembic" in indexed_words()


def indexed_words():
    with closing(connect(Home().history)) as db:
        assert in_full_text_indexes(db) is None
        db.execute("CREATE VIRTUAL TABLE temp.list USING fts5vocab (main, tool_words, row)")
        return {word for (word,) in db.execute("SELECT term FROM list")}


def test_forgetting_a_call_takes_its_words_from_the_entry_of_its_result(shop):
    run("forget", found("alembic upgrade head").hits[0].ref, "--yes")
    assert "alembic" not in indexed_words()
    assert b"lembic" not in every_byte()
    assert summaries(AGAIN)[0] == "$ pytest -q"
    run("forget", shop.name, "--yes")
    assert indexed_words().isdisjoint({"pytest", "basket", HASH[:7]})
    assert "posts" in indexed_words()


def test_prune_and_rescan_remove_words_and_reindex_restores_the_rest(shop):
    configure("[privacy]\npatterns = ['alembic']\n")
    run("redact", "--rescan")
    assert "alembic" not in indexed_words()
    run("prune", "--older-than", "1d", "--yes")
    words = indexed_words()
    assert "operationalerror" not in words
    assert summaries("pytest") == ["$ pytest -q"]
    with closing(sqlite3.connect(Home().history)) as db, db:
        db.execute("INSERT INTO tool_words (tool_words) VALUES ('delete-all')")
    run("reindex", "--no-embed")
    assert indexed_words() == words


def test_sqlite_splits_any_indexed_text_into_the_words_that_a_query_has():
    chance = random.Random(18)
    pieces = ["Ab", "9", "_", " ", "\n", "É", "İ", "ß", "✓", "漢字", "ﬁ", "\0", "\x1b[31m", "é"]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = ascii)")
        db.execute("CREATE VIRTUAL TABLE v USING fts5vocab (t, instance)")
        for id in range(200):
            text = "".join(chance.choices(pieces, k=12))
            indexed = excerpts.indexed_text("", text, "make", [], failed=False)
            db.execute("INSERT INTO t (rowid, text) VALUES (?, ?)", (id, indexed))
            split = db.execute("SELECT term FROM v WHERE doc = ? ORDER BY offset", (id,))
            assert [word for (word,) in split] == excerpts.words(text) == excerpts.words(indexed)
