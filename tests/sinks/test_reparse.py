"""A transcript that a new version of its source reads again is stored as a fresh one would be."""

import random
from contextlib import closing

import pytest
from msgspec.structs import replace

from agent_memory.core.home import Home
from pipeline.model import Rewind, Turn
from pipeline.text import digest
from sinks.rows import ABANDONED, ForgetRule
from sinks.sqlite import reparse
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.prune import prune
from sinks.sqlite.removal import forget
from tests.sinks.readings import part, read, rows, said, texts


def two_versions(chance, positional):
    """Return what two versions of a source make of one transcript, and the keys left out."""
    old, new, dropped = [], [], set()
    for number in range(chance.randint(1, 40)):
        kind = chance.choice(["user", "assistant", "tool_call", "tool_result", "context"])
        text = chance.choice(["yes", f"word{number}"])
        turn = Turn(digest(str(number)), kind, text, 1 + number // 2, positional=positional)
        case = chance.choice(["same"] * 3 + ["new", "parts", "kind", "wrapper", "dropped"])
        if case == "new":
            new.append(replace(turn, kind="user", text=f"queued{number}"))
        elif case == "dropped":
            old.append(replace(turn, text=f"dropped{number}"))
            dropped.add(turn.key)
        elif case == "parts":
            turn.kind = "tool_result"
            old.append(turn)
            new += [turn, part(turn, "yes"), part(turn, f"answer{number}", 1)]
        elif case == "kind":
            kinds = chance.sample(["user", "context"], 2)
            old.append(replace(turn, kind=kinds[0]))
            new.append(replace(turn, kind=kinds[1]))
        else:
            turn.text = f"word{number}" if case == "wrapper" else text
            old.append(replace(turn, text=f"{turn.text} <wrapper>") if case == "wrapper" else turn)
            new.append(turn)
    last = Turn(digest("last"), "user", "last", 99, positional=positional)
    rewinds = [Rewind(chance.choice(old).key)] if old and not dropped else []
    return [*old, *rewinds, last], [*new, *rewinds, last], dropped


@pytest.mark.parametrize("positional", [False, True])
def test_a_new_version_gives_what_a_fresh_reading_gives(positional, monkeypatch):
    monkeypatch.setattr(reparse, "_SPARE_TURNS", 0)
    for seed in range(20):
        chance = random.Random(seed)
        old, new, dropped = two_versions(chance, positional)
        read(old, f"s{seed}")
        before = [turn.ref for turn in rows(f"s{seed}")]
        size = chance.choice([2, 5, 100])
        if seed % 4 == 0:  # the reading starts over partway
            read(new, f"s{seed}", size, stop=2)
        read(new, f"s{seed}", size)
        read(new, f"fresh{seed}")
        after = rows(f"s{seed}")
        assert [turn.ref for turn in after if turn.ref in before] == before, seed
        assert [turn.position for turn in after] == list(range(1, len(after) + 1)), seed
        assert not any(turn.flags & ABANDONED for turn in after if turn.key in dropped), seed
        assert [(t.ref, t.kind, t.text, t.flags) for t in after if t.key not in dropped] == [
            (t.ref, t.kind, t.text, t.flags) for t in rows(f"fresh{seed}")
        ], seed
    with closing(connect(Home().history)) as db:
        messages = db.execute("SELECT id FROM turns WHERE kind IN ('user', 'assistant')").fetchall()
        for ids in ("turn FROM messages", "turn FROM backlog", "rowid FROM words"):
            assert sorted(db.execute(f"SELECT {ids}")) == sorted(messages)


def test_keys_that_count_turns_may_move_on():
    def counted(*turns):
        return [Turn(n, "user", text, at, positional=True) for n, (text, at) in enumerate(turns)]

    read(counted(("a", 1), ("b", 3), ("c", 4)))
    before = [turn.ref for turn in rows()]
    read(counted(("a", 1), ("queued", 2), ("b", 3), ("c", 4)), size=1)
    assert texts() == ["a", "queued", "b", "c"]
    assert [turn.ref for turn in rows() if turn.text != "queued"] == before


def test_a_rewrite_since_the_last_reading_is_still_seen():
    read([said("a", 1), said("b", 3), said("c", 4)])
    read([said("a", 1), said("queued", 2), said("b", 3), said("d", 5)], size=1)
    assert texts() == ["a", "queued", "b", "~c", "d"]
    assert [turn.position for turn in rows()] == [1, 2, 3, 4, 5]


def test_a_session_is_in_order_partway():
    read([said("a", 1), said("b", 3), said("c", 4)])
    read([said("a", 1), said("queued", 2), said("b", 3), said("c", 4)], size=1, stop=3)
    assert texts() == ["a", "queued", "b", "c"]


RESULT = said("rejected: use tabs", 2, "tool_result")
OLD = [said("a", 1), RESULT, said("b", 2)]
NEW = [said("a", 1), RESULT, part(RESULT, "use tabs"), said("b", 2)]


def forget_key(key):
    with closing(connect(Home().history)) as db, transaction(db):
        forget.forget(db, [ForgetRule(key=key)])


def test_a_forgotten_result_gives_no_message():
    read(OLD)
    forget_key(RESULT.key)
    read(NEW, size=2)
    read(NEW, "fork")
    assert texts() == texts("fork") == ["a", "b"]


def test_a_forgotten_result_gives_no_message_by_import():
    read(OLD)
    forget_key(RESULT.key)
    read([replace(turn, origin=None, ref=turn.key & 0xFFFF) for turn in NEW], "imported")
    assert texts("imported") == ["a", "b"]


@pytest.mark.parametrize("turn", NEW[1:3])
def test_a_result_and_its_message_are_forgotten_together(turn):
    read(NEW)
    forget_key(turn.key)
    assert texts() == ["a", "b"]
    read(NEW)
    assert texts() == ["a", "b"]


def test_a_pruned_result_still_gives_its_message():
    read(OLD)
    with closing(connect(Home().history)) as db:
        prune(db, 9, lambda done, total: None)
    read(NEW)
    assert texts() == ["a", "[pruned]", "use tabs", "b"]
