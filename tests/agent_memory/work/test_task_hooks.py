"""The life of a session, through its hooks and the tool."""

import getpass
import json
import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from agent_memory.app import work
from agent_memory.app.hook_context import note_client, note_server
from agent_memory.connect.registry import AGENTS
from agent_memory.core import store_files
from agent_memory.core.budget import size
from agent_memory.core.home import Home
from agent_memory.hooks.event import Event
from agent_memory.mcp.tool import ToolCall
from agent_memory.memory.service import Memories
from agent_memory.runtime import locks, processes
from agent_memory.runtime.lease_file import LeaseFile
from agent_memory.runtime.session_state import SessionState
from agent_memory.runtime.shared_process import listen
from agent_memory.setup.commands import Program
from agent_memory.setup.spec import WiringSpec
from agent_memory.store.caller import Caller
from tests.support import (
    Conversation,
    configure,
    eventually,
    git,
    ingest,
    owner_store,
    run,
    run_json,
)
from tests.tasks_fixture import AgentSession

ASKED = "nothing durable changed"
HEAVY = {
    "dataclasses", "inspect", "logging", "hashlib", "asyncio", "anyio", "click", "mcp", "numpy",
    "orjson", "zstandard", "sources", "pipeline.redaction", "agent_memory.core.query",
}  # fmt: skip


@pytest.fixture(autouse=True)
def shop(home, monkeypatch):
    """Work in a fresh repository."""
    git("init", "-b", "cents", "shop")
    monkeypatch.chdir(home / "shop")
    monkeypatch.setattr(os, "getppid", os.getpid)  # an agent may be running these very tests


@pytest.fixture
def session():
    """Yield a function that makes an agent's session."""
    with ExitStack() as stack:
        yield lambda id, runtime="claude-code": AgentSession(
            id, runtime, stack.enter_context(owner_store())
        )


@pytest.fixture
def agent_process(monkeypatch):
    """Run a process named `claude`, which hooks take for their parent."""
    with subprocess.Popen(
        ["claude", "-c", "read _"], executable="/bin/sh", stdin=subprocess.PIPE
    ) as agent:
        monkeypatch.setattr(os, "getppid", lambda: agent.pid)
        yield agent
    eventually(
        lambda: not any(map(locks.is_held, map(str, Home().folder.glob("holding/*.keeper"))))
    )


def as_person(action, **arguments):
    """Carry out an action as the person at a terminal."""
    with owner_store() as store:
        return work.call(store, store.caller(os.getcwd(), None, None), action, arguments)


@pytest.fixture
def task():
    """The id of a pending task."""
    return as_person("create_task", title="Store cents")["task"]["id"]


def lease(task):
    return as_person("show_task", task=task)["task"]["lease"]


def expire(task):
    """Make a task's lease expire."""
    with closing(sqlite3.connect(Home().knowledge)) as db, db:
        db.execute("UPDATE tasks SET expires_at = 1 WHERE id = ?", (task,))


def test_the_backlog_is_shown_first_in_the_note_and_never_claimed(session, task):
    one = session("one")
    one.use("memory", command="create", path="/memories/a.md", file_text="Tabs")
    note = one.start()
    assert note.index(task) < note.index("/memories/a.md")
    assert lease(task) is None


def test_codex_takes_over_what_claude_code_left_since_both_are_the_person(session, task):
    claude = session("one")
    codex = session("two", "codex")
    claude.work("claim_task", task=task)
    assert lease(task)["owner"] == getpass.getuser()
    expire(task)
    assert "has taken it over" in codex.start()
    assert claude.work("start_iteration").startswith("lease_conflict: ")
    assert codex.work("complete_task").startswith("Completed")


def test_the_watcher_takes_a_task_over_for_the_session_whose_hook_asked(session, task, monkeypatch):
    session("one").work("claim_task", task=task)
    expire(task)
    monkeypatch.setattr(note_client, "ACCEPT_SECONDS", 20)
    monkeypatch.setattr(note_client, "NOTE_SECONDS", 20)
    ask = note_client.ask_watcher
    monkeypatch.setattr(note_client, "ask_watcher", lambda *request: ask(*request) or "declined")
    codex = session("two", "codex")
    with listen(Home().sockets / "notes") as listener, ThreadPoolExecutor() as watcher:
        listener.settimeout(20)
        answered = watcher.submit(lambda: note_server._answer(listener.accept()[0]))
        assert codex.start().count("has taken it over") == 1
        answered.result()
    assert lease(task)["session"] == codex.name


def test_a_session_that_ignores_its_task_neither_keeps_it_nor_is_asked_about_it(
    session, task, agent_process
):
    session("one").work("claim_task", task=task)
    expire(task)
    unrelated = session("two")
    assert "has taken it over" in unrelated.start()
    expire(task)
    unrelated.edit("a", "b")
    assert unrelated.stop() == ""
    assert not lease(task)["live"]
    assert not list(Home().folder.glob("holding/*.keeper"))  # no heartbeat was started
    assert "has taken it over" in session("three").start()
    assert "has taken it over" in session("four").start()
    assert as_person("claim_task", task=task)["task"]["lease"]["yours"]


def test_a_new_session_leaves_a_live_one_and_another_identity_alone(session, task, monkeypatch):
    session("one").work("claim_task", task=task)
    two = session("two")
    assert "under way in another session" in two.start()
    assert two.work("claim_task", task=task).startswith("lease_conflict: ")
    expire(task)
    monkeypatch.setenv("AGENT_MEMORY_AGENT_ID", "reviewer")
    assert "lease has expired" in session("three").start()
    assert lease(task)["session"] == "claude-code:one"


def test_doctor_and_an_agent_whose_calls_have_no_session_take_nothing(session, task):
    session("one").work("claim_task", task=task)
    expire(task)
    payload = {"session_id": "doctor", "cwd": os.getcwd()}
    assert Event("codex", "SessionStart", payload).reply(str(Home().folder), is_probe=True)
    assert session("two", "cursor").hook("sessionStart", workspace_roots=[os.getcwd()])
    assert lease(task)["session"] == "claude-code:one"


def test_an_end_completes_nothing_and_a_resume_gets_its_lease_back(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    one.work("start_iteration")
    one.hook("SessionEnd")
    assert one.stop() == ""
    shown = as_person("show_task", task=task)
    assert (shown["task"]["status"], shown["iterations"][0]["outcome"]) == (
        "in_progress",
        "running",
    )
    assert not lease(task)["live"]
    assert "Lease: yours, epoch 1, until" in one.start("resume")


def test_activity_renews_the_lease(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    expire(task)
    one.hook("PreToolUse", tool_name="Bash", tool_input={"command": "pytest"})
    assert lease(task)["live"]


def test_a_store_that_was_removed_is_not_made_again_to_renew_a_lease(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    Home().knowledge.unlink()
    one.edit("a")
    assert not Home().knowledge.exists()
    assert not LeaseFile.of(str(Home().folder), one.name).exists()


def test_a_lease_lasts_through_a_long_call_and_ends_with_its_agent(session, task, agent_process):
    one = session("one")
    one.work("claim_task", task=task, lease_seconds=2)
    one.hook("PreToolUse", tool_name="Bash", tool_input={"command": "pytest"})
    expiries = set()
    eventually(lambda: expiries.add(lease(task)["expires_at"]) or len(expiries) > 2)
    one.work("heartbeat", lease_seconds=3000)
    agent_process.kill()
    if sys.platform != "linux":  # there, a parent that never waits for it does not hide its end
        agent_process.wait()
    eventually(lambda: not lease(task)["live"])


def test_a_clear_hands_the_task_on_even_if_no_end_was_reported(session, task, agent_process):
    one = session("one")
    one.work("claim_task", task=task)
    one.stop()
    cleared = session("two")
    cleared.dispatcher = one.dispatcher
    assert "has taken it over" in cleared.start("clear")
    assert cleared.work("start_iteration").startswith("Started")


def test_a_session_that_goes_on_after_its_end_has_its_lease_at_once(session, task, agent_process):
    one = session("one")
    one.work("claim_task", task=task)
    with locks.Lock(f"{LeaseFile.of(str(Home().folder), one.name).path}.keeper") as keeper:
        assert keeper.take()
        one.hook("SessionEnd")
        one.edit("a")
    assert lease(task)["live"]


@pytest.mark.parametrize(("matcher", "is_widened"), [("Bash|WebFetch", True), ("Read", False)])
def test_wiring_again_widens_an_earlier_matcher_but_not_the_persons(home, matcher, is_widened):
    agent = AGENTS["claude-code"]
    wiring = WiringSpec(agent, Program())
    agent.wire_hooks(wiring, None)
    [file] = wiring.files
    settings = json.loads(file.add_entries(None))
    settings["hooks"]["PreToolUse"][0]["matcher"] = matcher
    [group] = json.loads(file.add_entries(json.dumps(settings).encode()))["hooks"]["PreToolUse"]
    tools = ("Edit", "mcp__plugin_agent-memory_agent-memory__work", "TodoWrite")
    assert [bool(re.search(group["matcher"], tool)) for tool in tools] == [is_widened] * 2 + [False]


def test_both_ways_to_read_a_process_agree(agent_process):
    parent, words = processes._from_psutil(agent_process.pid)
    assert (parent, words[0]) == (os.getpid(), "claude")
    assert processes.AgentProcess().runs(["claude"])
    assert not processes.AgentProcess().runs(["codex"])


def test_a_stamp_corrects_a_stale_session_for_every_tool(session, task, monkeypatch):
    git("-C", "shop", "commit", "--allow-empty", "-m", "First")
    git("-C", "shop", "pack-refs", "--all")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "before-the-clear")
    one = session("one")
    one.use("memory", command="create", path="/memories/a.md", file_text="Tabs")
    one.work("claim_task", task=task)
    with owner_store() as store:
        assert Memories(store, Caller()).find("/memories/a.md").session == one.name
    event = as_person("show_task", task=task)["events"][-1]
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert (event["session"], event["branch"], event["commit"]) == (one.name, "cents", commit)


def test_the_stamp_of_a_call_that_was_denied_is_not_taken_for_the_next_session(session, task):
    one = session("one")
    one.work("list_tasks")
    call = {"action": "claim_task", "task": task}
    one.hook("PreToolUse", tool_name="mcp__agent-memory__work", tool_input=call)
    cleared = session("two")
    cleared.dispatcher = one.dispatcher
    cleared.work(**call)
    assert lease(task)["session"] == cleared.name


def test_what_the_model_chose_is_never_overwritten(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    assert one.work("start_iteration", version=1).startswith("version_conflict: ")


def test_killing_a_servers_descendants_spares_the_heartbeat(session, task, agent_process):
    one = session("one")
    one.work("claim_task", task=task)
    one.stop()
    [lock] = Home().folder.glob("holding/*.keeper")
    assert locks.is_held(str(lock))

    def heartbeats():
        running = psutil.process_iter(["cmdline"])
        return {each for each in running if str(Home().folder) in (each.info["cmdline"] or [])}

    assert eventually(heartbeats).isdisjoint(psutil.Process().children(recursive=True))


def test_a_stamp_is_only_for_the_server_of_the_same_agent(
    session, task, agent_process, monkeypatch
):
    call = {"action": "claim_task", "task": task}
    session("one").hook("PreToolUse", tool_name="mcp__agent-memory__work", tool_input=call)
    monkeypatch.setattr(os, "getppid", os.getpid)
    session("two").dispatcher.call(ToolCall("work", call))
    assert lease(task)["session"].startswith("claude-code:mcp_")


def test_a_stop_is_prompted_once_and_only_with_work_that_is_not_checkpointed(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    assert one.stop() == ""
    one.work("start_iteration")
    one.edit("a", "b")
    one.work("checkpoint_iteration", summary="Half")
    assert one.stop() == ""
    one.edit("c", "d")
    assert one.stop(stop_hook_active=True) == ""
    assert ASKED in one.stop()
    one.work("start_iteration")
    assert one.stop() == ""


@pytest.mark.parametrize(
    ("entrypoint", "edits", "config", "is_prompted"),
    [
        ("cli", "ab", "", True),
        ("cli", "aa", "", False),  # one call, seen by two hooks
        ("sdk-cli", "abc", "", False),
        ("cli", "ab", "work.stop_prompt = false", False),
        ("cli", "ab", "mcp.profile = 'general'", False),
    ],
)
def test_with_no_task_only_a_person_is_prompted(
    session, monkeypatch, entrypoint, edits, config, is_prompted
):
    monkeypatch.setattr(os, "getppid", lambda: 0)  # whatever options pytest was given
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", entrypoint)
    configure(config)
    one = session("one")
    one.edit(*edits)
    assert (ASKED in one.stop()) == is_prompted


def test_a_lesson_counts_as_saving_the_work(session, task):
    one = session("one")
    one.work("claim_task", task=task)
    one.edit("a", "b")
    one.use("memory", command="create", path="/memories/a.md", file_text="Tabs", type="lesson")
    assert one.stop() == ""


def test_the_note_keeps_to_its_limit_and_a_profile_without_work_has_no_brief(session, task):
    as_person("update_plan", task=task, goal="語" * 4000, steps=["語" * 200] * 100)
    note = session("one").start()
    assert size(note) <= 9500
    assert task in note
    configure("mcp.profile = 'general'")
    assert session("two").start() is None


def test_a_busy_store_costs_the_takeover_and_not_the_note(session, task, monkeypatch):
    session("one").work("claim_task", task=task)
    expire(task)
    monkeypatch.setattr(work, "_HOOK_BUSY_TIMEOUT_MS", 10)
    with closing(sqlite3.connect(Home().knowledge)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "Allowed next: claim_task" in session("two").start()
    assert "Another process" in (Home().folder / store_files.HOOK_ERRORS).read_text()


def test_a_hook_that_would_be_killed_gives_up_first_and_says_so(no_pass):
    code = "from agent_memory.hooks import main as h; h.DEADLINE_SECONDS = 0.2"
    code += "; h.hook(['codex', 'SessionStart'])"
    with SessionState(str(Home().folder), "codex:one"):
        subprocess.run([sys.executable, "-c", code], input=b'{"session_id": "one"}', check=True)
    assert "gave up" in (Home().folder / store_files.HOOK_ERRORS).read_text()


def test_with_hooks_and_no_server_the_command_acts_as_the_session(session, task, no_pass):
    assert "the command `agent-memory work`" in session("one").start()
    claimed = run_json(
        "work", "claim_task", task, env=os.environ | {"CLAUDE_CODE_SESSION_ID": "one"}
    )
    assert claimed["task"]["lease"]["session"] == "claude-code:one"
    assert LeaseFile.of(str(Home().folder), "claude-code:one").exists()


def test_a_start_with_a_brief_lessons_and_history_loads_nothing_heavy(
    home, session, task, no_pass, monkeypatch
):
    Conversation(home, "earlier", os.getcwd()).say("Use integers.", "Done.")
    ingest()
    one = session("one")
    one.work("claim_task", task=task)
    one.use("memory", command="create", path="/memories/a.md", file_text="Cents", type="lesson")
    expire(task)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    taken = run("hook", "codex", "SessionStart", stdin=json.dumps({"session_id": "two"}))
    assert all(part in taken.stdout for part in ("taken it over", "Lessons", "Use integers."))
    imported = set(taken.stderr.split())
    assert "agent_memory.memory.search" in imported
    assert not imported & HEAVY


@pytest.mark.parametrize(
    ("event", "tool"),
    [("Stop", ""), ("PreToolUse", "Edit"), ("PreToolUse", "mcp__agent-memory__work")],
)
def test_a_session_with_no_task_never_opens_the_store(task, no_pass, monkeypatch, event, tool):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    payload = {"session_id": "one", "tool_name": tool, "tool_input": {"action": "list_tasks"}}
    done = run("hook", "claude-code", event, stdin=json.dumps(payload))
    assert (done.stdout, "app.session_events" in done.stderr) == ("", True)
    # Without /proc, looking up the agent's process takes psutil, which imports the other two.
    slow = ("sqlite3", "typing", "subprocess") if sys.platform == "linux" else ("sqlite3",)
    assert not [name for name in slow if f" {name}\n" in done.stderr]
