"""A sub-agent's calls are forgotten together with the copies in its parent's `progress` records."""

import shutil
from datetime import datetime, timedelta

import pytest

from agent_memory.core.home import Home
from tests.support import START, Conversation, every_byte, ingest, run, run_json, turns

COMMAND = "cat zeppelin.txt"
OUTPUT = "The zeppelin leaks."


class Subagent(Conversation):
    """A sub-agent whose records its parent repeats, a moment later, as Claude Code 2.1.42 does."""

    def __init__(self, home, parent, keeps_uuids):
        super().__init__(home, "a1", start=START + timedelta(minutes=1))
        self.path = parent.path.with_suffix("") / "subagents/agent-a1.jsonl"
        self.parent = parent
        self.keeps_uuids = keeps_uuids  # it does not when it splits a record of several blocks

    def write(self, record):
        record |= {"sessionId": self.parent.id, "isSidechain": True}
        inner = record if self.keeps_uuids else record | {"uuid": f"split-{record['uuid']}"}
        self.parent.at = datetime.fromisoformat(record["timestamp"]) + timedelta(milliseconds=3)
        data = {"type": "agent_progress", "agentId": self.id, "message": inner}
        self.parent.record("progress", None, data=data)
        return super().write(record)


@pytest.fixture(params=[True, False], ids=["same uuids", "new uuids"])
def subagent(home, request):
    parent = Conversation(home, "s1").say("Look into it.")
    subagent = Subagent(home, parent, request.param).say("Look into it.")
    return subagent.call("Bash", {"command": COMMAND}, OUTPUT).call("Bash", {"command": "ls"}, "ok")


def texts(session):
    return [turn["text"] for turn in turns(session.name)]


def forget_turns(session):
    for turn in turns(session.name):
        if "zeppelin" in turn["text"]:
            run("forget", turn["ref"], "--yes")


def forget_session(session):
    assert run_json("forget", session.name, "--yes")["kept_in"] == {}


WHAT_STAYS = [(forget_turns, ["Bash\ncommand: ls", "ok"]), (forget_session, [])]


def store_both(subagent):
    """Capture the parent while the sub-agent's file is missing, and then that file."""
    away = subagent.path.rename(subagent.path.with_suffix(".away"))
    ingest()
    away.rename(subagent.path)
    ingest()
    assert OUTPUT in texts(subagent)
    assert OUTPUT in texts(subagent.parent)


@pytest.mark.parametrize(("forget", "kept"), WHAT_STAYS)
def test_forgotten_work_does_not_return_as_the_parents(subagent, forget, kept):
    ingest()
    forget(subagent)
    subagent.path.unlink()
    for file in Home().folder.glob("history.db*"):
        file.unlink()
    ingest()
    assert texts(subagent.parent) == ["Look into it.", *kept]
    assert b"zeppelin" not in every_byte()


def test_what_a_forgotten_sub_agent_does_later_is_left_out_too(subagent):
    ingest()
    forget_session(subagent)
    subagent.call("Bash", {"command": "rm zeppelin.txt"}, "Removed.")
    shutil.rmtree(subagent.path.parent)
    ingest()
    assert texts(subagent.parent) == ["Look into it."]


@pytest.mark.parametrize(("forget", "kept"), WHAT_STAYS)
def test_stored_copies_go_with_the_sub_agents_turns(subagent, forget, kept):
    fork = subagent.parent.fork("s2")
    store_both(subagent)
    forget(subagent)
    assert texts(subagent.parent) == texts(fork) == ["Look into it.", *kept]
    assert b"zeppelin" not in every_byte()


def test_the_sub_agents_turns_go_with_their_copies(subagent):
    store_both(subagent)
    forget_turns(subagent.parent)
    assert texts(subagent) == ["Look into it.", "Bash\ncommand: ls", "ok"]


def test_a_forgotten_fork_takes_nothing_from_the_sub_agent(subagent):
    fork = subagent.parent.fork("s2")
    store_both(subagent)
    run("forget", fork.name, "--yes")
    assert OUTPUT in texts(subagent)
    assert OUTPUT in texts(subagent.parent)


def test_the_parent_keeps_its_own_calls_that_a_forgotten_sub_agent_began_with(home):
    parent = Conversation(home, "s1").say("Look into it.").call("Bash", {"command": "ls"}, "ok")
    subagent = Conversation(home, "a1", start=parent.at)
    subagent.path = parent.path.with_name("agent-a1.jsonl")
    shutil.copy(parent.path, subagent.path)
    subagent.record("user", "Go on from here.", sessionId=parent.id)
    ingest()
    run("forget", subagent.name, "--yes")
    assert texts(parent) == ["Look into it.", "Bash\ncommand: ls", "ok"]


def test_a_forgotten_copy_is_left_out_of_a_file_that_turns_up(subagent):
    away = subagent.path.rename(subagent.path.with_suffix(".away"))
    ingest()
    forget_turns(subagent.parent)
    away.rename(subagent.path)
    ingest()
    assert texts(subagent) == ["Look into it.", "Bash\ncommand: ls", "ok"]
