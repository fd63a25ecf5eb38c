"""How turns that come again are aligned with those in the store."""

import anyio

from agent_memory.core.home import Home
from pipeline.model import Batch, Inherit, Rewind, Session, Turn
from pipeline.text import digest
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink
from tests.support import turns


def commit(*changes, restart=False, parent=None):
    """Returns the session's texts, with ~ if abandoned."""

    async def store():
        async with open_connection(Home().history) as db:
            batch = Batch(Session("any", "s1", parent=parent), list(changes), restart, final=True)
            await SqliteSink(db).commit([batch], [])

    Home().create()
    anyio.run(store)
    return ["~" * turn["abandoned"] + turn["text"] for turn in turns("any:s1")]


def named(text, id=None):
    return Turn(digest(id or text), "user", text, at=1)


def counted(number, text, at=None, kind="user"):
    return Turn(digest(f"{kind}/{number}"), kind, text, at or number, positional=True)


def refs():
    return [turn["ref"] for turn in turns("any:s1")]


def test_a_rewind_abandons_a_turn_and_all_since():
    commit(named("a"), named("b"), named("c"))
    assert commit(Rewind(digest("b")), named("d")) == ["a", "~b", "~c", "d"]


def test_an_abandoned_turn_written_again_stays_abandoned():
    commit(named("a"), named("b"), Rewind(digest("b")))
    assert commit(named("b")) == ["a", "~b"]


def test_a_parent_learned_late_marks_only_the_turns_so_far():
    commit(named("a"))
    commit(named("b"), Inherit(), named("c"), parent="s0")
    assert [turn["inherited"] for turn in turns("any:s1")] == [True, True, False]


def test_a_missing_tail_stays_live_until_a_different_message_follows():
    commit(named("a"), named("b"))
    assert commit(named("a"), restart=True) == ["a", "b"]
    assert commit() == ["a", "b"]
    assert commit(named("c")) == ["a", "~b", "c"]


def test_a_missing_tail_is_abandoned_though_a_tool_call_came_first():
    commit(named("a"), named("b"))
    commit(named("a"), counted(1, "ls", kind="tool_call"), restart=True)
    assert commit(named("c")) == ["a", "~b", "ls", "c"]


def test_a_reused_count_overwrites_no_abandoned_turn():
    commit(counted(1, "a"), counted(2, "b"), counted(3, "c"))
    commit(counted(1, "a"), counted(2, "d", at=4), restart=True)
    assert commit(counted(3, "e", at=5)) == ["a", "~b", "~c", "d", "e"]
    assert len(set(refs())) == 5


def test_the_same_words_on_a_new_branch_are_a_new_turn():
    commit(counted(1, "a"), counted(2, "b"), counted(3, "yes"))
    again = counted(1, "a"), counted(2, "yes", at=4), counted(3, "yes", at=5)
    assert commit(*again, restart=True) == ["a", "~b", "~yes", "yes", "yes"]


def test_a_repeated_tool_call_does_not_hide_that_the_tail_was_replaced():
    commit(counted(1, "a"), counted(1, "x", 2, "tool_call"), counted(2, "b", 3))
    commit(counted(2, "ls", 4, "tool_call"))
    again = counted(1, "a"), counted(1, "ls", 5, "tool_call"), counted(2, "c", 6)
    assert commit(*again, restart=True) == ["a", "~x", "~b", "~ls", "ls", "c"]


def test_turns_given_ids_and_new_times_keep_their_refs():
    commit(counted(5, "yes"), counted(6, "b"), counted(7, "yes"))
    before = refs()
    assert commit(named("yes", "1"), named("b"), named("yes", "2"), restart=True) == [
        "yes",
        "b",
        "yes",
    ]
    assert refs() == before


def test_different_ids_are_different_turns_whatever_they_say():
    commit(named("yes", "1"))
    assert commit(named("yes", "2"), restart=True) == ["~yes", "yes"]


def test_a_turn_inserted_by_a_rewrite_takes_its_place_and_the_rest_keep_their_refs():
    commit(counted(1, "a"), counted(2, "c"))
    first, last = refs()
    again = counted(1, "a"), counted(2, "b", at=9), counted(3, "c", at=2)
    assert commit(*again, restart=True) == ["a", "b", "c"]
    assert refs()[::2] == [first, last]


def test_a_reply_cut_short_in_its_file_stays_whole():
    commit(counted(1, "Hello there."))
    assert commit(counted(1, "Hello"), restart=True) == ["Hello there."]
