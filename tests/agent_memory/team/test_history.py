"""What a space's history does, in SQLite and in PostgreSQL alike."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agent_memory.core.config import Config
from agent_memory.recall.service import Filters, SearchService
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER
from sinks.copies import EffectCopy
from sinks.index import Selection
from sinks.rows import ABANDONED, FAILED, FORGOTTEN, PRUNED
from sinks.sqlite import session_copies
from sinks.sqlite.database import connect_empty
from sinks.sqlite.keywords import Keywords
from sinks.sqlite.replica import SqliteReplica
from sinks.tokenizer import prepare_for_index
from tests import support
from tests.agent_memory.team.histories import SHOP, Space, embedded, session, turn
from tests.sources.homes import install

BLOG = "git.example.com/acme/blog"
TABLES = ("sessions", "turns", "messages", "blocks", "effects", "backlog", "vectors")


@pytest.fixture
def space(backend):
    """The team's space, in each back end."""
    return Space(backend)


@pytest.fixture
def store(backend, server_home):
    """The team's space, opened for searching."""
    with closing(StoreContext(server_home, Config(), OWNER, backend.store("team"))) as opened:
        yield opened


def search(store, query, **filters):
    """Return the native session id and the matching text of each keyword hit, sorted."""
    hits = (
        SearchService(store).search(query, Filters(**filters), "keyword", 50, memories=False).hits
    )
    return sorted((hit.session.native_id, hit.source.text) for hit in hits)


def edit(ref, path, failed=None):
    """Return the effect of a tool call that edited a file."""
    return EffectCopy(ref=ref, action="edit", target=path, failed=failed, project=None)


def test_a_space_that_was_never_written_is_empty_and_stays_unmade(space, store):
    assert space.turns() == {}
    assert search(store, '"any" thing') == []
    assert space.backend.spaces() == []


def test_every_agents_sessions_read_as_they_do_where_they_were_captured(space, home, monkeypatch):
    for agent in ("claude-code", "codex", "opencode"):
        install(agent, home)
    support.ingest()
    monkeypatch.setattr(session_copies, "PORTION_CHARS", 3000)

    def seen(history):
        return support.turns_by_session(history), [
            (
                history.title(each),
                history.short_name(each),
                [child.name for child in history.with_subagents([each])],
                [
                    (e.call.ref, e.action, e.target, e.failed, e.project)
                    for e in history.effects.of([each.id])
                ],
                sorted((start, count) for _, start, count in history.activity([each], 0)),
            )
            for each in history.sessions()
        ]

    with support.owner_store() as local, local.reading() as history:
        sessions = history.with_subagents(history.sessions())
        copies = [copy for each in sessions for copy in session_copies.copies_of(history, each)]
        expected = seen(history)
    expected_turns, expected_sessions = expected
    assert len(copies) > len(expected_turns) > 10
    assert any(effects for *_, effects, _ in expected_sessions)
    space.receive(*copies)
    counts = list(map(space.count, TABLES))
    for copy in copies:
        space.receive(copy)
    with space.reading() as history:
        assert seen(history) == expected
    assert list(map(space.count, TABLES)) == counts


def test_a_changed_turn_replaces_its_text_words_vectors_and_effects(space):
    call = turn(3, "write a.py", "tool_call")
    space.receive(session("s", "hello", "an otter", call, effects=[edit(3, "a.py")]))
    space.embed()
    call = turn(3, "write b.py", "tool_call")
    space.receive(session("s", turn(2, "a heron"), call, effects=[edit(3, "b.py")] * 2))
    assert space.texts() == {"codex:s": ["hello", "a heron", "write b.py"]}
    assert list(space.scores("otter", "heron")) == ["a heron"]
    assert space.nearest("an otter", 5) == ["hello"]
    assert space.embed() == ["a heron"]
    with space.reading() as history:
        assert history.effects.edited_paths(".py") == ["b.py"]


def test_a_rewound_turn_keeps_its_vector(space):
    space.receive(session("s", "hello"))
    space.embed()
    space.receive(session("s", turn(1, "hello", flags=ABANDONED)))
    assert space.turns()["codex:s"][0]["abandoned"]
    assert (space.embed(), space.nearest("hello")) == ([], ["hello"])


def test_a_forgotten_turn_stays_forgotten_and_a_pruned_one_can_come_back(space):
    def full_session():
        calls = turn(3, "cat secret", "tool_call"), turn(4, "output", "tool_result")
        return session("s", "hello", "an otter", *calls, effects=[edit(3, "secret")])

    space.receive(full_session())
    gone = turn(2, "", flags=FORGOTTEN), turn(3, "", "tool_call", flags=FORGOTTEN)
    space.receive(session("s", *gone, turn(4, "", "tool_result", flags=PRUNED)))
    assert space.texts() == {"codex:s": ["hello", "[pruned]"]}
    space.receive(full_session())
    assert space.texts() == {"codex:s": ["hello", "output"]}
    assert (space.scores("otter"), space.count("effects"), space.embed()) == ({}, 0, ["hello"])


def test_only_its_author_changes_or_removes_a_session(space):
    space.receive(session("s", "hello", author="ben"))
    refused = space.receive(session("s", "bye"), session("t", "mine"), author="ben")
    assert refused == {"codex:s": "taken"}
    assert space.replica.remove("ben", ["codex:s"], for_good=True) == 0
    assert space.receive(session("s", "hello", "more")) == {}
    assert space.texts() == {"codex:s": ["hello", "more"], "codex:t": ["mine"]}
    assert space.replica.sessions_of("ben", SHOP) == ["codex:t"]


def test_removal_leaves_nothing_and_for_good_nothing_comes_back(space):
    def both():
        calls = [turn(2, "write", "tool_call")]
        return [session(id, "an otter", *calls, effects=[edit(2, "a.py")]) for id in "st"]

    space.receive(*both())
    space.embed()
    assert space.replica.remove("ana", ["codex:s", "codex:s"]) == 1
    assert space.replica.remove("ana", ["codex:t"], for_good=True) == 1
    assert not any(map(space.count, TABLES))
    assert space.receive(*both()) == {"codex:t": "forgotten"}
    assert space.texts() == {"codex:s": ["an otter", "write"]}


def test_writers_at_once_lose_and_double_nothing(space):
    copies = [session(f"s{n % 6}", f"otter {n % 6}", "heron") for n in range(18)]
    with ThreadPoolExecutor(6) as threads:
        assert not any(threads.map(space.receive, copies))
    assert space.texts() == {f"codex:s{n}": [f"otter {n}", "heron"] for n in range(6)}
    assert space.count("backlog") == 12


def test_any_text_is_kept_and_found(space, store):
    many = " ".join(f"word{n}" for n in range(70_000))
    texts = [
        "a\0b otter \\x00 it's \t\n%s ?",
        f"{many} the last phrase",
        "tick tock " * 600 + "tick stop",
        "x" * 5000,
        "Café 数据库迁移 parseHTTPHeader src/app/main.py C++ 😀",
        "",
    ]
    long = "".join(random.Random(0).choices("語數據庫遷移😀🦦", k=2000))
    call = turn(7, "\0", "tool_call", branch="\0" + long)
    space.receive(session("s", *texts, call, title="\0", cwd=long, effects=[edit(7, "\0" + long)]))
    assert space.texts() == {"codex:s": [*texts, "\0"]}
    queries = {
        0: ["otter", "it's\0otter", "' & ! otter:*"],
        1: ['"the last phrase"', "word69999", '"word9999 word10000"'],
        2: ['"tick stop"'],
        3: ["x" * 5000],
        4: ["cafe", "迁移", "http header", '"app/main.py"', "c++"],
    }
    for number, some in queries.items():
        for query in some:
            assert search(store, query, project="shop") == [("s", texts[number])], query[:50]
    assert search(store, "😀") == []
    assert SearchService(store).complete_query("an ott", Filters()) == "an otter"
    assert len(space.embed()) == len(texts)


def test_scores_are_bm25_of_what_is_held_now(space):
    words = ["run", "running", "otter", "heron", "tests", "the", *(f"w{n}" for n in range(60))]
    rng = random.Random(0)
    texts = [f"n{n} " + " ".join(rng.choices(words, k=rng.randint(1, 30))) for n in range(200)]
    space.receive(session("gone", *["otter otter w1"] * 50), session("s", "heron", *texts[1:]))
    space.replica.remove("ana", ["codex:gone"])
    space.receive(session("s", texts[0]))
    with closing(connect_empty()) as db:
        db.executemany(
            "INSERT INTO words (rowid, text) VALUES (?, ?)",
            enumerate(map(prepare_for_index, texts)),
        )
        for terms in (["otter"], ["runs", "heron", "w7", "absent"], ["otter heron", "test"]):
            expected = Keywords(db, "", ()).with_any(terms, 200)
            scores = space.scores(*terms, count=200)
            assert scores == pytest.approx({texts[n]: score for n, score in expected.items()})


def test_terms_are_counted_for_each_session_and_a_typo_is_corrected(space, store):
    space.receive(
        session("a", "sea otter", "Now let me feed the otter.", "otter sea"),
        session("b", "the otter", "a cormorant", agent="grok"),
    )
    with space.reading() as history:
        index = history.index(Selection(agent="codex"))
        assert index.keywords.counts(["otters", "seal"], 100) == {"otters": 4, "seal": 0}
        held = index.keywords.sessions_with(["otter", "sea otter", "cormorant"])
        assert [list(counts.values()) for counts in held.values()] == [[3], [1], []]
        assert list(index.message_counts(held["otter"]).values()) == [3]
        messages = index.messages(index.keywords.with_any(["otter"], 10)).values()
        assert [message.ref for message in messages if message.narrates] == [2]
    space.embed()
    with space.reading() as history:
        assert history.index(Selection()).unembedded() == 0
    found = SearchService(store).search("cormarant", Filters(), "keyword")
    assert (found.corrections, len(found.hits)) == ({"cormarant": "cormorant"}, 1)


def test_each_filter_narrows_words_and_meaning_alike(space, store):
    day = 86_400_000
    asked = turn(1, "otter asked", at=day), turn(2, "otter told", at=5 * day, branch="fix")
    failing = turn(2, "w", "tool_call", call=9), turn(3, "", "tool_result", call=9, flags=FAILED)
    space.receive(
        session("a", *asked, turn(3, "w", "tool_call"), effects=[edit(3, "src/cart.py")]),
        session("b", "otter blog", *failing, effects=[edit(2, "src/cart.py")], project=BLOG),
        session("c", "otter grok", agent="grok", cwd="/home/ben/shop"),
    )
    space.embed()
    for filters, expected in [
        ({"project": "shop"}, "asked grok told"),
        ({"project": BLOG}, "blog"),
        ({"agent": "grok"}, "grok"),
        ({"agent": "grok", "project": "blog"}, ""),
        ({"session": "codex:a"}, "asked told"),
        ({"file": "cart.py"}, "asked told"),
        ({"branch": "fix"}, "told"),
        ({"role": "assistant"}, "told"),
        ({"since": "1970-01-04"}, "told"),
        ({"until": "1970-01-03", "project": "shop"}, "asked grok"),
    ]:
        wanted = [f"otter {word}" for word in expected.split()]
        assert sorted(text for _, text in search(store, "otter", **filters)) == wanted, filters
        with store.reading() as history:
            selection = SearchService(store)._selection(history, Filters(**filters))
        assert sorted(space.nearest("otter", 9, **vars(selection))) == wanted, filters


def test_a_forks_copy_is_shown_once_as_its_original(space, store):
    fork = session("f", turn(1, "an otter", key=7), "its den", parent="codex:p", relation="fork")
    space.receive(fork, session("p", turn(1, "an otter", key=7)))
    assert search(store, "otter") == [("p", "an otter")]
    assert [each["inherited"] for each in space.turns()["codex:f"]] == [True, False]


def test_sessions_are_listed_newest_first_and_only_with_a_message(space):
    places = [(SHOP, "/a"), (BLOG, None), (f"{SHOP}/a", None)]
    space.receive(
        session("silent", turn(1, "hook", "context"), project="other"),
        *(
            session(f"s{n}", "hi", updated_at=n or None, project=project, cwd=cwd)
            for n in range(600)
            for project, cwd in [places[n % 3]]
        ),
    )
    with space.reading() as history:
        assert [each.native_id for each in history.sessions()] == [
            f"s{n}" for n in reversed(range(600))
        ]
        assert history.places() == places[::-1]
        assert len(list(history.sessions_in(Selection(places=places[1:])))) == 400
        assert len(history.sessions_named("co:s59")) == 1
        assert history.sessions_named("%") == history.sessions_named("\0") == []
    for project in (SHOP, f"{SHOP}/a"):
        space.replica.remove("ana", space.replica.sessions_of("ana", project))
    space.receive(session("s1", "hi", project="renamed"))
    with space.reading() as history:
        assert history.places() == [("renamed", None), (BLOG, None)]


@pytest.mark.anyio
async def test_a_text_that_changes_while_it_is_embedded_waits_again(space):
    space.receive(session("s", "old", "same"))
    async with space.replica.backlog() as backlog:
        await backlog.use_model("model")
        taken = await backlog.newest(5)
        space.receive(session("s", "new"))
        await backlog.store(embedded(taken))
        assert [message.text for message in await backlog.newest(5)] == ["new"]
    assert space.nearest("old", 5) == ["same"]


def test_a_new_model_takes_over_once_it_has_embedded_everything(space):
    space.receive(session("s", "one", "two"))
    space.embed("old")
    assert space.embed("new", length=24) == ["two", "one"]
    assert space.nearest("one", length=24) == ["one"]
    assert (space.count("models"), space.count("vectors")) == (1, 2)


def test_a_word_too_common_to_score_everywhere_is_found_in_the_latest_messages(space, monkeypatch):
    is_sqlite = isinstance(space.replica, SqliteReplica)
    limits = {"EXACT": 40, "SCORED": 20, "SAMPLE": 50, "NEVER_MORE": 60}
    for name, value in limits.items():
        monkeypatch.setattr(f"sinks.{'sqlite' if is_sqlite else 'postgres'}.keywords.{name}", value)
    earlier = [session(f"s{n}", f"an otter, number {n}", updated_at=n) for n in range(200)]
    space.receive(*earlier, session("latest", "otter"))
    assert next(iter(space.scores("otter", count=5))) == "otter"
    assert len(space.scores("otter", count=5, until=2000)) == 5
