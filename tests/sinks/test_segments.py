"""A pass merges the segments of the full-text indexes, but not for every few turns."""

import sqlite3
from contextlib import closing

from agent_memory.core.home import Home
from sinks.sqlite.segments import FEW_SEGMENTS, INDEXES
from tests.support import Conversation, ingest, snippets


def segment_counts():
    with closing(sqlite3.connect(Home().history)) as db:
        count = "SELECT count(DISTINCT segid) FROM {}_idx"
        return [db.execute(count.format(index)).fetchone()[0] for index in INDEXES]


def capture_in_passes(conversation, passes):
    for number in range(passes):
        conversation.say(f"About otter {number}.")
        conversation.call("Bash", {"command": f"feed otter {number}"}, "done")
        ingest()


def test_both_indexes_become_one_segment_and_lose_nothing(home):
    capture_in_passes(Conversation(home, "s1"), FEW_SEGMENTS + 1)
    assert segment_counts() == [1, 1]
    assert len(snippets("otter")) == FEW_SEGMENTS + 1


def test_a_large_index_is_not_written_again_for_a_few_turns(home):
    conversation = Conversation(home, "s1")
    conversation.say(" ".join(f"w{number}" for number in range(40_000)))
    capture_in_passes(conversation, FEW_SEGMENTS + 1)
    of_messages, of_tool_use = segment_counts()
    assert of_messages > FEW_SEGMENTS
    assert of_tool_use == 1
