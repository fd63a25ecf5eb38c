"""What only PostgreSQL's history does: several servers, short cuts, and a move from SQLite."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.team.server.backend import open_backend
from sinks.copies import EffectCopy
from sinks.errors import StoreError
from sinks.index import Selection
from sinks.rows import FORGOTTEN
from tests.agent_memory.team.histories import SHOP, Space, embedded, session, turn, vector_of

pytestmark = pytest.mark.postgres


@pytest.fixture
def space(server_home, postgres_url):
    """The team's space in a new PostgreSQL database."""
    with open_backend(server_home, postgres_url) as backend:
        yield Space(backend)


def embedder(space, model="model"):
    """Return one more server's access to the space's embedding backlog."""
    from sinks.postgres.backlog import Embeddings

    embeddings = Embeddings(space.replica.tables)
    embeddings.use_model(model)
    return embeddings


def test_servers_share_the_backlog_and_finish_what_a_dead_one_took(space):
    space.receive(session("s", "one", "two", "three", "four"))
    one = embedder(space)
    other = embedder(space)
    slow = one.newest(2)
    quick = other.newest(2)
    assert [message.text for message in (*slow, *quick)] == ["four", "three", "two", "one"]
    other.store(embedded(quick))
    assert other.newest(9) == slow
    other.store(embedded(slow))
    one.store(embedded(slow))
    assert (space.count("vectors"), space.count("backlog")) == (4, 0)


def test_servers_that_embed_at_once_store_each_vector_once(space):
    space.receive(session("s", *(f"text {n}" for n in range(120))))

    def work(_):
        server = embedder(space)
        while messages := server.newest(7):
            server.store(embedded(messages))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert (space.count("vectors"), space.count("backlog")) == (120, 0)


def test_no_vector_is_stored_under_another_servers_model(space):
    space.receive(session("s", "one"))
    first = embedder(space, "first")
    taken = first.newest(1)
    embedder(space, "second")
    with pytest.raises(StoreError, match="different model"):
        first.store(embedded(taken))
    assert space.embed("second") == ["one"]


def test_a_removed_word_is_in_no_table(space):
    space.receive(session("s", "otter heron"), session("t", "heron"))
    space.replica.remove("ana", ["codex:s"])
    with space.reading() as history:
        assert history.sql.rows("SELECT * FROM terms") == [("heron", 1)]
    assert space.count("passages") == 1


def test_hnsw_finds_the_nearest_and_a_filter_far_from_the_query_is_still_filled(space, monkeypatch):
    from sinks.postgres import vectors

    texts = [f"text {n}" for n in range(1500)]
    space.receive(session("s", *texts[:1470]), session("t", *texts[1470:], project="few"))
    space.embed()
    monkeypatch.setattr(vectors, "EXACT", 10)
    monkeypatch.setattr(vectors, "MAX_PASSED_OVER", 1)

    def nearest(among):
        return sorted(among, key=lambda text: -vector_of(text) @ vector_of("query"))[:20]

    assert set(space.nearest("query", 20, places=[("few", None)])) == set(nearest(texts[1470:]))
    assert space.nearest("query", 20, since=1_468_000) == nearest(texts[1467:1470])
    found = space.nearest("query", 20, places=[(SHOP, None)], since=1)
    assert len({*found} & {*nearest(texts[:1470])}) >= 19
    with space.reading() as history:
        index = history.index(Selection())
        index.vector_search(index.models()[0], None).nearest(vector_of("query"), 20)
        [(scans,)] = history.sql.rows(
            "SELECT pg_stat_get_xact_numscans('vectors_of_model_1'::regclass)"
        )
    assert scans


def test_the_short_cuts_find_nearly_all_of_the_exact_top_ten(space, monkeypatch):
    from sinks.postgres import keywords

    rng = random.Random(1)
    words = [f"w{rank}" for rank in range(1, 400)]
    zipf = [1 / rank for rank in range(1, 400)]
    texts = [" ".join(rng.choices(words, zipf, k=rng.randint(5, 25))) for _ in range(4000)]
    space.receive(session("s", *texts))
    queries = [{*rng.choices(words[4:], zipf[4:], k=rng.randint(3, 7))} for _ in range(30)]
    exact = [list(space.scores(*terms, count=10)) for terms in queries]
    monkeypatch.setattr(keywords, "EXACT", 500)
    monkeypatch.setattr(keywords, "SCORED", 160)
    quick = [list(space.scores(*terms, count=10)) for terms in queries]
    assert all(len(hits) == 10 for hits in quick)
    assert sum(len({*one} & {*other}) for one, other in zip(exact, quick, strict=True)) >= 270


def test_a_projects_own_common_word_does_not_crowd_out_a_rare_one(space, monkeypatch):
    for name, value in {"EXACT": 40, "SCORED": 20, "NEVER_MORE": 50}.items():
        monkeypatch.setattr(f"sinks.postgres.keywords.{name}", value)
    space.receive(
        session("others", *(f"text {n}" for n in range(900)), project="other"),
        session("s", *(f"cart {n}" for n in range(100)), "an otter"),
    )
    assert next(iter(space.scores("cart", "otter", count=5, places=[(SHOP, None)]))) == "an otter"


@pytest.mark.parametrize("listed", [0, 1000], ids=["a large project", "a small project"])
def test_only_a_projects_own_messages_are_counted_and_found(space, monkeypatch, listed):
    monkeypatch.setattr("sinks.postgres.keywords.LISTED", listed)
    space.receive(
        session("others", "a sea otter", "a heron", project="other"),
        session("s", "a sea otter", "an otter by the sea", "no animal"),
    )
    with space.reading() as history:
        index = history.index(Selection(places=[(SHOP, None)]))
        held = index.keywords.sessions_with(["otter", "sea otter", "heron"])
        assert [list(counts.values()) for counts in held.values()] == [[2], [1], []]
        index.keywords.with_any(["otter"], 1)
        for count in (1, 2, 3):
            texts = index.texts(index.keywords.containing_all(["otter"], count)).values()
            assert ["otter" in text for text in texts] == [True] * min(count, 2)


@pytest.fixture
def sqlite_space(server_home):
    """A space in SQLite with vectors, effects, a forgotten turn and a forgotten session."""
    with open_backend(server_home, None) as backend:
        sqlite_space = Space(backend)
        call = turn(3, "write", "tool_call")
        gone = turn(4, "", flags=FORGOTTEN)
        effects = [EffectCopy(ref=3, action="edit", target="a.py", failed=False, project=None)]
        sqlite_space.receive(session("a", "an otter", "long. " * 200, call, gone, effects=effects))
        sqlite_space.receive(session("b", "a heron"), session("x", "regretted"), author="ben")
        sqlite_space.replica.remove("ben", ["codex:x"], for_good=True)
        sqlite_space.embed()
        sqlite_space.receive(session("c", "not embedded yet"))
        yield sqlite_space


def move(server_home, space, **options):
    """Copy the team's history from SQLite into `space`."""
    from sinks.sqlite_to_postgres import move_history

    return move_history(server_home.spaces / "team/history.db", space.replica, **options)


def test_an_interrupted_move_is_finished_by_the_next(sqlite_space, space, server_home, monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    monkeypatch.setattr("sinks.sqlite_to_postgres.SESSIONS_AT_ONCE", 1)
    with pytest.raises(KeyboardInterrupt):
        move(server_home, space, on_progress=interrupt)
    assert len(space.turns()) == 1
    moved = move(server_home, space)
    assert (moved.sessions, moved.turns, moved.vectors, moved.refused) == (3, 6, 5, {})
    assert space.turns() == sqlite_space.turns()
    assert space.nearest("a heron", 3) == sqlite_space.nearest("a heron", 3)
    assert (space.count("vectors"), space.count("effects")) == (5, 1)
    assert space.embed() == ["not embedded yet"]
    assert space.replica.sessions_of("ben", SHOP) == ["codex:b"]
    assert space.receive(session("x", "regretted"), author="ben") == {"codex:x": "forgotten"}
    space.receive(session("a", turn(4, "forgotten")))
    assert space.scores("forgotten") == {}


def test_a_move_undoes_nothing_that_postgres_has_since_been_told(sqlite_space, space, server_home):
    space.receive(session("a", "a newer otter", updated_at=10**6))
    space.receive(session("b", "taken"), author="cy")
    space.embed("another", length=24)
    assert move(server_home, space).refused == {"codex:b": "taken"}
    assert space.texts() == {
        "codex:a": ["a newer otter"],
        "codex:b": ["taken"],
        "codex:c": ["not embedded yet"],
    }
    assert space.embed("another", length=24) == ["not embedded yet"]
