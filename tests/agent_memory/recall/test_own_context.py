"""A search leaves out what the calling session still has in its context."""

import json
import os
from datetime import timedelta

import pytest

from agent_memory.recall.own_context import RECENT_TURNS
from agent_memory.recall.service import Filters, SearchService
from tests.support import START, Conversation, call_tool, ingest, owner_store, run, run_json

OWN = "(earlier in this session)"


@pytest.fixture
def own(home, monkeypatch):
    """The calling session, beside an older one on the same subject."""
    Conversation(home, "older").say("Why does the zeppelin leak?", "A zeppelin seam split.")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
    return Conversation(home, "own", start=START + timedelta(days=1))


def compact(conversation):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": f"at {conversation.at}"}
    conversation.write(boundary | {"content": "Conversation compacted"})
    conversation.last = boundary["uuid"]


def found(**options):
    """Return what the `search` tool says of zeppelins."""
    ingest()
    return call_tool("search", query="zeppelin", mode="keyword", **options)


def test_the_caller_is_not_echoed_by_the_tool_or_the_command(own):
    own.say("Zeppelin?", "Let me search for the zeppelin.")
    for reply in (found(), run("search", "zeppelin", "--mode", "keyword").stdout):
        assert "seam split" in reply
        assert "Zeppelin?" not in reply
        assert "Let me search" not in reply


def test_the_person_and_other_sessions_find_it_all(own, monkeypatch):
    own.say("Zeppelin?")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "another")
    assert "Zeppelin?" in found()
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID")
    assert "Zeppelin?" in run("search", "zeppelin", "--mode", "keyword").stdout


def test_what_was_lost_to_compaction_is_found_and_labelled(own):
    for text in ("Paint the zeppelin red.", "Paint the zeppelin blue."):
        compact(own.say(text, "Done."))
    own.say("Which zeppelin colour did I ask for?")
    reply = found()
    assert ("red" in reply, "blue" in reply, "colour" in reply) == (True, True, False)
    assert reply.count(OWN) == 2
    hits = run_json("search", "zeppelin", "--mode", "keyword", env=os.environ)["hits"]
    assert {(hit["session"], hit["own_session"]) for hit in hits} == {
        (own.name, True),
        ("claude-code:older", False),
    }


def test_what_was_rewound_is_found(own):
    own.say("Hello.", "Hi.")
    fork_point = own.last
    own.say("Paint the zeppelin red.", "Done.")
    own.last = fork_point
    own.say("Paint the zeppelin blue.")
    reply = found()
    assert ("red" in reply, "blue" in reply) == (True, False)


def test_a_long_context_does_not_crowd_out_other_sessions(own):
    own.say(*(f"Zeppelin, zeppelin {number}." for number in range(250)))
    assert "seam split" in found()


def test_a_fork_is_not_shown_the_originals_of_its_copies(own, monkeypatch):
    own.say("Paint the zeppelin red.", "Done.").fork("fork").say("And then?")
    own.say("Paint the zeppelin blue.")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "fork")
    reply = found()
    assert ("red" in reply, "blue" in reply) == (False, True)


def test_a_subagent_is_left_out_until_its_parent_goes_on(own, home):
    own.say("Ask around.")
    child = Conversation(home, "own", start=own.at)
    child.path = own.path.with_suffix("") / "subagents/agent-a1.jsonl"
    child.record("user", "Count the zeppelins.", isSidechain=True, agentId="a1")
    assert "Count the" not in found()
    own.at += timedelta(minutes=1)
    own.record("assistant", "There are three.")
    assert "Count the" in found()


def test_a_session_that_asks_for_itself_gets_it_all(own):
    own.say("Zeppelin?")
    assert f"user {OWN}" in found(session=own.name)


def test_a_list_of_sessions_says_which_is_the_callers(own):
    own.say("Zeppelin?")
    ingest()
    assert [own.name in line for line in call_tool("search").splitlines() if "(this" in line] == [
        True
    ]


def test_an_agent_that_records_no_compaction_finds_all_but_its_latest_turns(home):
    texts = ["Paint the zeppelin red.", *["More."] * RECENT_TURNS, "Which zeppelin colour?"]
    path = home / ".cursor/projects/shop/agent-transcripts/own/own.jsonl"
    path.parent.mkdir(parents=True)
    lines = (json.dumps({"role": "user", "message": {"content": text}}) + "\n" for text in texts)
    path.write_text("".join(lines))
    ingest()
    with owner_store() as store:
        results = SearchService(store, "cursor:own").search("zeppelin", Filters(), "keyword")
        assert [hit.snippet for hit in results.hits] == texts[:1]
