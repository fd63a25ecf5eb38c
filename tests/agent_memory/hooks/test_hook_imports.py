"""Pins which of our modules each kind of hook loads, on a machine that is in no team.

An agent waits for every hook, and importing is most of a hook's time. Before adding a module to
these lists, see whether it can be imported later, or not at all.
"""

import json
import os

import pytest

from agent_memory.core import store_files
from agent_memory.core.home import Home
from tests.support import Conversation, call_tool, ingest, run

# Each line is "package: module module ...". Packages whose modules are loaded are not listed.
EVERY_HOOK = """
    agent_memory: __main__
    agent_memory.app: session_events
    agent_memory.connect: agent antigravity_cli claude_code codex copilot_cli cursor devin
    agent_memory.connect: gemini_cli grok opencode registry
    agent_memory.core: paths store_files
    agent_memory.hooks: event main
    agent_memory.runtime: hook_errors lease_file locks payload processes session_state spool
    agent_memory.runtime: state_file
"""
START_NOTE = """
    agent_memory.app: stores
    agent_memory.app.hook_context: note_client session_start
    agent_memory.archive: sqlite_storage
    agent_memory.core: atomic budget config errors home memory_switches quotation_marks text times
    agent_memory.recall: last_sessions prompts relevant_sessions
    agent_memory.store: caller context forget_guard knowledge migrations privacy projects storage
    agent_memory.team: joined
    pipeline: clock folder_access kinds lazy_regex projects prompt_text refs text windows_paths
    sinks: dialect effects errors history rows
    sinks.sqlite: database history migrations
    sinks.sqlite.removal: removal_log
"""
BRIEF_AND_MEMORIES = """
    agent_memory.app: work
    agent_memory.app.hook_context: memory_index task_brief
    agent_memory.core: stop_words
    agent_memory.memory: model tables word_index
    agent_memory.store: attachments change_log ids
    agent_memory.work: actions idempotency identity leases lookup model next_task notices plans
    agent_memory.work: read_only render results service tables texts transitions
"""
EXPECTED = {
    "a plain stop": EVERY_HOOK,
    "a call of another's tool": EVERY_HOOK,
    "a new error": EVERY_HOOK
    + """
    agent_memory.app.hook_context: failure_filter
    pipeline: error_lines
""",
    "a start with an empty store": EVERY_HOOK + START_NOTE,
    "a start with history": EVERY_HOOK + START_NOTE,
    "a start with a brief and memories": EVERY_HOOK + START_NOTE + BRIEF_AND_MEMORIES,
    "--version": """
    agent_memory: __main__
    agent_memory.app: startup
    agent_memory.cli: main
    agent_memory.core: home paths store_files
""",
}

OUR_PACKAGES = {"agent_memory", "pipeline", "sinks", "sources"}
SLOW_LIBRARIES = {"anyio", "click", "dataclasses", "msgspec", "numpy", "pydantic", "zstandard"}

pytestmark = pytest.mark.usefixtures("no_pass")


def run_and_list_imports(*arguments, stdin=""):
    """Run a command in a new interpreter, and return its stdout and every module it imported."""
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run(*arguments, stdin=stdin, env=environment, fork=False)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def assert_loads(case, imported):
    """Check that our modules among those imported are exactly the ones listed for a case."""
    ours = {name for name in imported if name.partition(".")[0] in OUR_PACKAGES}
    packages = {name.rpartition(".")[0] for name in ours}
    loaded = ours - packages
    expected = set()
    for line in EXPECTED[case].splitlines():
        package, _, modules = line.strip().partition(": ")
        expected |= {f"{package}.{module}" for module in modules.split()}
    assert loaded == expected


def check_hook(case, event, **fields):
    """Run a hook, check what it loads, and return what it printed."""
    payload = json.dumps({"session_id": "new", **fields})
    printed, imported = run_and_list_imports("hook", "claude-code", event, stdin=payload)
    assert not (Home().folder / store_files.HOOK_ERRORS).exists()
    assert_loads(case, imported)
    assert not imported & SLOW_LIBRARIES
    return printed


def test_a_plain_stop():
    check_hook("a plain stop", "Stop")


def test_a_call_of_a_tool_that_is_not_ours():
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    check_hook("a call of another's tool", "PreToolUse", **call)


def test_a_command_that_fails_with_a_new_error(home):
    Conversation(home, "earlier", home).say("Hello.")
    ingest()
    call = {"tool_name": "Bash", "tool_input": {}, "error": "ImportError: no module named yaml"}
    assert check_hook("a new error", "PostToolUseFailure", **call) == ""


def test_a_start_with_an_empty_store(home):
    assert check_hook("a start with an empty store", "SessionStart", cwd=str(home)) == ""


def test_a_start_with_history(home):
    Conversation(home, "earlier", home).say("Why did the zeppelin leak?", "A seam split.")
    ingest()
    assert "zeppelin" in check_hook("a start with history", "SessionStart", cwd=str(home))


def test_a_start_with_a_brief_and_memories(home, monkeypatch):
    monkeypatch.chdir(home)
    call_tool("work", action="create_task", title="Mend the zeppelin")
    call_tool("memory", command="create", path="/memories/a.md", file_text="Tabs")
    note = check_hook("a start with a brief and memories", "SessionStart", cwd=str(home))
    assert all(part in note for part in ("zeppelin", "Tabs"))


def test_the_version_needs_no_store():
    _, imported = run_and_list_imports("--version")
    assert_loads("--version", imported)


def test_a_command_loads_nothing_for_removals_if_nothing_was_forgotten(home):
    Conversation(home, "earlier", home).say("Hello.")
    ingest()
    run("sessions")  # the first command creates the empty removal log
    _, imported = run_and_list_imports("sessions")
    assert "agent_memory.app.startup" in imported
    assert "agent_memory.archive.forget.pending_removals" not in imported
