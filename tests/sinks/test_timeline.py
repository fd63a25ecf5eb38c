"""How turns that are read again are aligned with the stored ones."""

import anyio

from agent_memory.core.home import Home
from pipeline.model import Batch, Inherit, Rewind, Session, Turn
from pipeline.text import digest
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink
from tests.support import turns


def commit(*changes, restart=False, parent=None):
    """Store changes, and return the session's texts with ~ before each abandoned one."""

    async def store():
        async with open_connection(Home().history) as db:
            batch = Batch(
                Session("any", "s1", parent=parent), list(changes), restart=restart, final=True
            )
            await SqliteSink(db).commit([batch], [])

    Home().create()
    anyio.run(store)
    return [f"~{turn['text']}" if turn["abandoned"] else turn["text"] for turn in turns("any:s1")]


def with_id(text, id=None):
    """Return a message that has an id of the agent's own, which by default is its text."""
    return Turn(digest(id or text), "user", text, at=1)


def positional(number, text, at=None, kind="user"):
    """Return a turn whose key only counts records."""
    return Turn(digest(f"{kind}/{number}"), kind, text, at or number, positional=True)


def refs():
    """Return the refs of the session's turns, in order."""
    return [turn["ref"] for turn in turns("any:s1")]


def test_a_rewind_abandons_a_turn_and_all_since():
    commit(with_id("a"), with_id("b"), with_id("c"))
    assert commit(Rewind(digest("b")), with_id("d")) == ["a", "~b", "~c", "d"]


def test_an_abandoned_turn_written_again_stays_abandoned():
    commit(with_id("a"), with_id("b"), Rewind(digest("b")))
    assert commit(with_id("b")) == ["a", "~b"]


def test_a_parent_learned_late_marks_only_the_turns_so_far():
    commit(with_id("a"))
    commit(with_id("b"), Inherit(), with_id("c"), parent="s0")
    assert [turn["inherited"] for turn in turns("any:s1")] == [True, True, False]


def test_a_missing_tail_stays_live_until_a_different_message_follows():
    commit(with_id("a"), with_id("b"))
    assert commit(with_id("a"), restart=True) == ["a", "b"]
    assert commit() == ["a", "b"]
    assert commit(with_id("c")) == ["a", "~b", "c"]


def test_a_missing_tail_is_abandoned_though_a_tool_call_came_first():
    commit(with_id("a"), with_id("b"))
    commit(with_id("a"), positional(1, "ls", kind="tool_call"), restart=True)
    assert commit(with_id("c")) == ["a", "~b", "ls", "c"]


def test_a_reused_count_overwrites_no_abandoned_turn():
    commit(positional(1, "a"), positional(2, "b"), positional(3, "c"))
    commit(positional(1, "a"), positional(2, "d", at=4), restart=True)
    assert commit(positional(3, "e", at=5)) == ["a", "~b", "~c", "d", "e"]
    assert len(set(refs())) == 5


def test_the_same_words_on_a_new_branch_are_a_new_turn():
    commit(positional(1, "a"), positional(2, "b"), positional(3, "yes"))
    again = positional(1, "a"), positional(2, "yes", at=4), positional(3, "yes", at=5)
    assert commit(*again, restart=True) == ["a", "~b", "~yes", "yes", "yes"]


def test_a_repeated_tool_call_does_not_hide_that_the_tail_was_replaced():
    commit(positional(1, "a"), positional(1, "x", 2, "tool_call"), positional(2, "b", 3))
    commit(positional(2, "ls", 4, "tool_call"))
    again = positional(1, "a"), positional(1, "ls", 5, "tool_call"), positional(2, "c", 6)
    assert commit(*again, restart=True) == ["a", "~x", "~b", "~ls", "ls", "c"]


def test_turns_given_ids_and_new_times_keep_their_refs():
    commit(positional(5, "yes"), positional(6, "b"), positional(7, "yes"))
    before = refs()
    assert commit(with_id("yes", "1"), with_id("b"), with_id("yes", "2"), restart=True) == [
        "yes",
        "b",
        "yes",
    ]
    assert refs() == before


def test_different_ids_are_different_turns_whatever_they_say():
    commit(with_id("yes", "1"))
    assert commit(with_id("yes", "2"), restart=True) == ["~yes", "yes"]


def test_a_turn_inserted_by_a_rewrite_takes_its_place_and_the_rest_keep_their_refs():
    commit(positional(1, "a"), positional(2, "c"))
    first, last = refs()
    again = positional(1, "a"), positional(2, "b", at=9), positional(3, "c", at=2)
    assert commit(*again, restart=True) == ["a", "b", "c"]
    assert refs()[::2] == [first, last]


def test_a_reply_cut_short_in_its_file_stays_whole():
    commit(positional(1, "Hello there."))
    assert commit(positional(1, "Hello"), restart=True) == ["Hello there."]
