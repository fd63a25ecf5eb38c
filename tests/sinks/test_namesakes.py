"""Sub-agents with one short id, in a store that an earlier version wrote."""

import pytest

from sources.registry import SOURCES
from tests.sources.homes import ClaudeLog, CopilotLog, CursorLog, GeminiLog
from tests.support import configure, contents, every_byte, ingest, run, search

RUNTIMES = ["claude-code", "copilot-cli", "gemini-cli", "cursor"]
every_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


def subagent(home, runtime, parent):
    """Write the sub-agent `a1` of a parent that runs in the project of the same name."""
    task, reply, cwd = f"Task of {parent}", f"Reply in {parent}", home / parent
    cwd.mkdir()
    if runtime == "copilot-cli":
        log = CopilotLog(home, parent)
        log.append(log.event("session.start", context={"cwd": str(cwd)}))
        log.append(log.user("Go."), log.user(task, "a1"), log.assistant(reply, "a1"))
        return
    place = {}
    if runtime == "claude-code":
        log, place = ClaudeLog(home, parent), {"cwd": str(cwd)}
        log.path = log.path.with_suffix("") / "subagents/agent-a1.jsonl"
        log.path.parent.mkdir(parents=True)
    elif runtime == "gemini-cli":
        log = GeminiLog(home, "a1", name=f"{parent}/agent")
    else:
        log = CursorLog(home, path=f"{parent}/subagents/a1.jsonl")
    log.append(log.user(task, **place), log.assistant(reply))


def ingest_as_before():
    """Capture as the versions did that took every id to be unique."""
    with pytest.MonkeyPatch.context() as patch:
        for source in SOURCES.values():
            patch.setattr(source, "version", 1)
        for module in ("subagents", "copilot_cli", "gemini_cli.source", "cursor.source"):
            patch.setattr(f"sources.{module}.is_short", lambda _: False)
        patch.setattr("sources.claude_code.source._has_short_id", lambda _: False)
        assert not ingest().failures


def merge(home, runtime):
    for parent in ("shop", "journal"):
        subagent(home, runtime, parent)
        ingest_as_before()


def upgraded():
    """Ingest, and return each sub-agent's parent and texts."""
    assert not ingest().failures
    return sorted(
        (session["parent"].partition(":")[2], [turn["text"] for turn in session["turns"]])
        for session in contents().values()
        if session["parent"] and session["turns"]
    )


def whole(parent):
    return parent, [f"Task of {parent}", f"Reply in {parent}"]


@every_runtime
def test_a_stored_sub_agent_keeps_its_id_and_refs(home, runtime):
    subagent(home, runtime, "shop")
    ingest_as_before()
    before = contents()[f"{runtime}:a1"]["turns"]
    subagent(home, runtime, "journal")
    assert upgraded() == [whole("journal"), whole("shop")]
    assert contents()[f"{runtime}:a1"]["turns"] == before
    assert f"{runtime}:a1@journal" in contents()


@every_runtime
def test_a_forgotten_session_returns_under_no_name(home, runtime):
    merge(home, runtime)
    run("forget", f"{runtime}:a1", "--yes")
    assert upgraded() == []


def test_a_forgotten_sub_agent_does_not_hide_a_later_namesake(home):
    subagent(home, "copilot-cli", "shop")
    ingest_as_before()
    run("forget", "copilot-cli:a1", "--yes")
    subagent(home, "copilot-cli", "journal")
    assert upgraded() == [whole("journal")]


@every_runtime
def test_merged_sub_agents_come_apart(home, runtime):
    merge(home, runtime)
    assert upgraded() == [whole("journal"), whole("shop")]


@every_runtime
@pytest.mark.parametrize("parent", ["shop", "journal"])
def test_a_forgotten_turn_does_not_return_in_the_namesake(home, runtime, parent):
    merge(home, runtime)
    stored = contents()[f"{runtime}:a1"]["turns"]
    for turn in stored:
        if turn["text"] == f"Task of {parent}":
            run("forget", turn["ref"], "--yes")
            assert (parent, [f"Reply in {parent}"]) in upgraded()
            assert turn["text"].encode() not in every_byte()


@pytest.mark.parametrize("runtime", ["claude-code", "copilot-cli"])
@pytest.mark.parametrize(("excluded", "other"), [("shop", "journal"), ("journal", "shop")])
def test_an_excluded_namesake_leaves_the_merged_session(home, runtime, excluded, other):
    merge(home, runtime)
    configure(f"capture.exclude_projects = ['{excluded}']")
    assert [each for each in upgraded() if each != whole(excluded)] == [whole(other)]
    for session in contents().values():
        if any(excluded in turn["text"] for turn in session["turns"]):
            assert session["project"] == str(home / excluded)
    assert not search(excluded, project=other)


def test_a_forgotten_reply_of_an_older_copilot_sub_agent_does_not_return(home):
    log = CopilotLog(home)
    reply = log.event("assistant.message", content="Scanning.")
    log.append(*log.header(), log.user("Go."), reply)
    ingest_as_before()
    run("forget", contents()["copilot-cli:s1"]["turns"][-1]["ref"], "--yes")
    marked = '"parentToolCallId":"c1","content":"Scanning."'
    text = log.path.read_text().replace('": "', '":"')
    assert "Scanning." in text
    log.path.write_text(text.replace('"content":"Scanning."', marked))
    assert upgraded() == []
