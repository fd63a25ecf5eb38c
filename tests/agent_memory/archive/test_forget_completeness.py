"""A removal is finished whatever interrupts it, reaches every copy, and blocks nothing else."""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from agent_memory.app.forget import prepare_removal
from agent_memory.app.stores import open_store
from agent_memory.archive.forget.pending_removals import finish_removals
from agent_memory.cli.main import app
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import agent_in
from pipeline.clock import DAY, now
from sinks.rows import ForgetRule
from sinks.sqlite import commit
from sinks.sqlite.database import connect, copy_to
from sinks.sqlite.removal import forget, wrong_clock
from sinks.sqlite.removal.removal_log import RemovalLog
from sources.claude_code import source as claude_code
from tests.support import (
    Conversation,
    call_tool,
    contents,
    every_byte,
    ingest,
    owner_store,
    search,
    turns,
)

SALARY = "/memories/salary.md"
TEXT = "Salary is 91234, says the quokka"
TOOL = "mcp__agent-memory__memory"

# Runs a command, and kills it once the function that its first argument names has returned.
KILLED_AFTER = """
import os, pkgutil, signal, sys
owner, _, name = sys.argv.pop(1).rpartition(".")
owner = pkgutil.resolve_name(owner)
step = getattr(owner, name)
def killing(*arguments):
    step(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, killing)
from agent_memory.__main__ import main
main()
"""
STEPS = [
    "agent_memory.archive.forget.removal.save_stored_marks",  # the last before anything is recorded
    "sinks.sqlite.removal.removal_log.RemovalLog.append",
    "sinks.sqlite.removal.removal_log.RemovalLog.note_scrub_due",
    "sinks.sqlite.removal.forget.delete_sessions",
    "sinks.sqlite.removal.apply_log.note_applied",
    "agent_memory.archive.forget.pending_removals.catch_up_history",
    "agent_memory.memory.archive.forget",
    "agent_memory.archive.forget.pending_removals.apply_removals",
    "agent_memory.archive.forget.scrub.scrub_knowledge",
    "sinks.sqlite.edits.empty_wal",
    "agent_memory.archive.forget.scrub.scrub_if_due",
]


def command(*arguments):
    """Run a command in this process, and return its output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def remove(*what, ahead_by=0, **filters):
    """Forget something, with a clock that is `ahead_by` milliseconds fast."""
    with owner_store() as opened:
        opened.clock = lambda: now() + ahead_by
        return prepare_removal(opened, *what, **filters).execute()


def remember(text=TEXT, session=None, path=SALARY):
    """Write a memory as an agent in that session."""
    with owner_store() as opened:
        return Memories(opened, Caller("claude-code", session)).create(path, text, expected=None)


def is_on_disk():
    """Return whether the unwanted text is anywhere in the store's files."""
    return b"uokka" in every_byte()


def texts(id):
    return [turn["text"] for turn in turns(id)]


def back_up(folder):
    """Copy both databases to a new folder, without the removal log, and return the folder."""
    folder.mkdir()
    with owner_store() as opened, opened.knowledge.connected() as db:
        copy_to(db, folder / "knowledge.db")
    with closing(connect(Home().history)) as db:
        copy_to(db, folder / "history.db")
    return folder


def delete_databases():
    for file in Home().folder.glob("*.db*"):
        file.unlink()


@pytest.fixture
def unwanted(home):
    """Capture an unwanted session, with a memory that it wrote, beside one that must survive."""
    Conversation(home, "kept").say("ordinary")
    talk = Conversation(home, "regret", "/home/dev/client").say("the quokka plan", "Noted.")
    ingest()
    remember(session=talk.name)
    return talk


@pytest.mark.parametrize("next_reader", ["command", "server"])
@pytest.mark.parametrize("step", STEPS)
def test_a_killed_forget_ends_wholly_done_or_not_begun(unwanted, step, next_reader):
    command("sessions")
    with owner_store() as running:  # as an MCP server or the viewer keeps it
        memories = Memories(running, Caller())

        def shown():
            with running.reading() as history:
                return len(list(history.sessions())), len(memories.under())

        assert shown() == (2, 1)
        arguments = [sys.executable, "-c", KILLED_AFTER, step, "forget", "regret", "--yes"]
        assert subprocess.run(arguments, capture_output=True).returncode == -signal.SIGKILL
        has_begun = step != STEPS[0]
        if next_reader == "server":
            assert shown() == ((1, 0) if has_begun else (2, 1))
        assert not json.loads(command("status", "--json"))["removal_unfinished"]
        assert is_on_disk() != has_begun
        assert shown() == ((1, 0) if has_begun else (2, 1))


def test_a_record_that_a_crash_cut_short_costs_no_other(unwanted):
    RemovalLog(Home().folder).path.write_text('{"rules":[["claude-code:kept",nu')
    remove("regret")
    delete_databases()
    ingest()
    assert list(contents()) == ["claude-code:kept"]


@pytest.mark.parametrize("what", [{"id": "regret"}, {"project": "client"}])
def test_restored_databases_lose_the_text_again_and_new_ones_never_get_it(unwanted, tmp_path, what):
    backup = back_up(tmp_path / "backup")
    remove(SALARY)
    remove(**what)
    marks = RemovalLog(Home().folder).path
    assert marks.stat().st_mode & 0o077 == 0
    assert not [word for word in ("client", "salary", "quokka") if word in marks.read_text()]
    delete_databases()
    shutil.copytree(backup, Home().folder, dirs_exist_ok=True)
    command("sessions")
    assert not is_on_disk()
    delete_databases()
    unwanted.fork("fork")
    ingest()
    assert not is_on_disk()
    assert list(contents()) == ["claude-code:kept"]


def test_the_marks_of_an_earlier_version_are_saved_too(unwanted, tmp_path):
    backup = back_up(tmp_path / "backup")
    remove("regret")
    RemovalLog(Home().folder).path.unlink()
    finish_removals(Home())
    delete_databases()
    shutil.copytree(backup, Home().folder, dirs_exist_ok=True)
    finish_removals(Home())
    assert not is_on_disk()


def test_only_the_backups_that_hold_the_text_are_named(home, tmp_path):
    Conversation(home, "kept").say("ordinary")
    ingest()
    listed = []
    for name in ("before", "after", "deleted"):
        folder = back_up(tmp_path / name)
        command("export", folder / "export.jsonl")
        listed += [{"path": str(file), "kind": file.stem, "at": 1} for file in folder.iterdir()]
        if name == "before":
            remember(session=Conversation(home, "regret").say("quokka").name)
            ingest()
    shutil.rmtree(tmp_path / "deleted")
    Home().backups.write_text("".join(json.dumps(each) + "\n" for each in listed) + "{cut")
    holding = sorted(map(str, (tmp_path / "after").iterdir()))
    assert all(path in command("forget", "regret", "--dry-run") for path in holding)
    assert sorted(json.loads(command("forget", "regret", "--yes", "--json"))["backups"]) == holding


WRITES = [
    (TOOL, {"command": "create", "path": SALARY, "file_text": TEXT}),
    (TOOL, {"command": "str_replace", "path": SALARY, "old_str": "a", "new_str": "quokka"}),
    ("agent-memory_memory", {"command": "insert", "path": SALARY, "insert_text": "quokka"}),
    ("Bash", {"command": f"echo '{TEXT}' | agent-memory memory edit --from - salary.md"}),
    ("Bash", {"command": f"agent-memory memory edit {SALARY} --from - <<END\n{TEXT}\nEND"}),
    ("shell", {"command": ["sh", "-c", f'echo "{TEXT}" | agent-memory memory edit "{SALARY}"']}),
    (
        "exec",
        f'tools.mcp__agent_memory__memory({{command: "create", path: "{SALARY}",'
        f' file_text: "{TEXT}\\n"}})',
    ),
]


@pytest.mark.parametrize("is_captured_first", [True, False])
def test_a_memory_goes_with_the_calls_that_wrote_it(home, is_captured_first):
    remember()
    talk = Conversation(home, "one").say("remember that")
    for name, arguments in WRITES:
        talk.call(name, arguments, "Saved")
    other = {"command": "create", "path": "/memories/other.md", "file_text": f"See {SALARY}"}
    talk.call(TOOL, other, "Created")
    if is_captured_first:
        ingest()
    remove(SALARY)
    talk.call(TOOL, {"command": "create", "path": SALARY, "file_text": "A new text"}, "Created")
    ingest()
    assert not is_on_disk()
    calls = [turn["text"] for turn in turns("one") if turn["kind"] == "tool_call"]
    assert [call.rpartition(": ")[2] for call in calls] == [f"See {SALARY}", "A new text"]


def test_the_call_that_wrote_a_memorys_file_goes_too(home):
    talk = Conversation(home, "one").say("remember that")
    talk.call("Write", {"file_path": "/tmp/n.md", "content": TEXT}, "Written")
    talk.call("Bash", {"command": "agent-memory memory edit salary.md --from /tmp/n.md"}, "Saved")
    remember()
    ingest()
    assert remove(SALARY).turns == 2
    assert not is_on_disk()


def test_an_agent_cannot_remove_a_pinned_memory_by_any_route(unwanted):
    with owner_store() as opened:
        Memories(opened, Caller()).pin(SALARY)
    as_agent = open_store(Home(), Config(), agent_in(unwanted.cwd, session=None))
    with as_agent, pytest.raises(UserError, match="is pinned"):
        prepare_removal(as_agent, "regret").execute()
    assert search("quokka")
    assert TEXT in call_tool("memory", command="view", path=SALARY)


@pytest.mark.parametrize("has_uptime", [True, False])
@pytest.mark.parametrize("what", [{"project": "client"}, {"since": "2026-03-01"}])
def test_a_clock_that_was_ahead_blocks_nothing_later(home, unwanted, monkeypatch, what, has_uptime):
    if not has_uptime:
        monkeypatch.setattr(wrong_clock, "_BOOT_ID", home / "missing")
    remove(**what, ahead_by=DAY)
    soon = datetime.now(UTC) + timedelta(seconds=1)
    Conversation(home, "new", unwanted.cwd, soon).say("fresh start")
    Conversation(home, "old", unwanted.cwd).say("found late")
    ingest()
    assert list({"claude-code:new", "claude-code:old"} & contents().keys()) == ["claude-code:new"]
    delete_databases()
    monkeypatch.setattr(commit, "now", lambda: now() + 2 * DAY)
    ingest()
    assert texts("new") == ["fresh start"]
    assert not is_on_disk()


def test_turns_that_an_earlier_versions_mark_blocked_are_recovered(home, unwanted, monkeypatch):
    with closing(connect(Home().history)) as db:
        forget.forget(db, [ForgetRule(project=unwanted.cwd, until=now() + DAY)])
    Conversation(home, "new", unwanted.cwd, datetime.now(UTC)).say("fresh start")
    with monkeypatch.context() as earlier:
        earlier.setattr(commit, "correct_ends", lambda *_, **__: None)
        earlier.setattr(claude_code.ClaudeCode, "version", 1)
        ingest()
    assert not search("fresh")
    ingest()
    assert texts("new") == ["fresh start"]
    assert not search("quokka")


def test_a_clock_that_is_behind_spares_no_stored_turn(unwanted):
    assert remove(since="2020-01-01", ahead_by=-365 * DAY).turns == 3
    assert not is_on_disk()


def set_aside(talk, name="regret.orphaned-1772442000000-a1b2c3.jsonl"):
    """Set a copy of the transcript aside, as Claude Code does, with a turn that only it has."""
    original = talk.path.read_text()
    last = talk.last
    talk.say("only in the copy")
    talk.path.rename(talk.path.with_name(name))
    talk.path.write_text(original)
    talk.last = last
    talk.say("afterwards")


@pytest.mark.parametrize("name", ["regret.orphaned-17724-a1.jsonl", "regret.jsonl.superseded-1772"])
def test_a_set_aside_copy_is_part_of_its_session(unwanted, name):
    set_aside(unwanted, name)
    ingest()
    assert len(contents()) == 2
    assert sorted(texts("regret")) == [
        "Noted.",
        "afterwards",
        "only in the copy",
        "the quokka plan",
    ]


@pytest.fixture
def stored_twice(unwanted, monkeypatch):
    """Store a set-aside copy as a session, as an earlier version did, and return its turns."""
    set_aside(unwanted)
    with monkeypatch.context() as earlier:
        earlier.setattr(claude_code, "_SET_ASIDE", re.compile("(?!)"))
        ingest()
    assert len(contents()) == 3
    return turns("regret.orphaned")


def test_a_copy_that_was_stored_as_a_session_is_merged_and_keeps_its_refs(stored_twice):
    ingest()
    assert len(contents()) == 2
    for turn in stored_twice:
        assert turn["text"] in command("replay", turn["ref"], "--around", "0")


@pytest.mark.parametrize("id", ["regret", "regret.orphaned"])
def test_a_copy_that_was_stored_as_a_session_is_forgotten_with_it(stored_twice, id):
    remove(id)
    ingest()
    assert not is_on_disk()
    assert list(contents()) == ["claude-code:kept"]
