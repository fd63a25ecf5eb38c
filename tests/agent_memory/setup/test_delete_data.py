"""`uninstall --delete-data` deletes every file that we keep in the store's folder."""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

import agent_memory
from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from sinks.sqlite.redaction import fingerprints
from sinks.sqlite.removal import removal_log
from tests.support import Conversation, call_tool, configure, run


def is_listed(name):
    return any(fnmatch(name, pattern) for pattern in store_files.glob_patterns())


def use_the_store(home, tmp_path):
    """Connect agents, capture, run hooks, remember, forget, back up and reindex."""
    configure('[embedding]\nenabled = false\n[privacy]\nsealed_projects = ["secret"]\n')
    Conversation(home, "one", home).say("My password is hunter2hunter2.", "Noted.")
    Conversation(home, "two", home).say("Something to forget.")
    run("setup", "--yes", "--no-service", "--memory", "claude-code", "codex")
    call_tool("memory", command="create", path="/memories/tools.md", file_text="Use pnpm.")
    for event, fields in [
        ("SessionStart", {}),
        ("PreToolUse", {"tool_name": "mcp__agent-memory__search", "tool_input": {"query": "a"}}),
        ("Stop", {}),
    ]:
        run("hook", "claude-code", event, stdin=json.dumps({"session_id": "one", **fields}))
    run("hook", "claude-code", "Stop", stdin="not JSON")
    run("forget", "two", "--yes")
    run("backup", tmp_path / "backup.db")
    run("reindex")


def test_nothing_is_left_of_a_busy_store(home, tmp_path, bare_path):
    Home().create()
    with locks.Lock(Home().folder / store_files.DETACHED_PASS_LOCK) as lock:
        assert lock.take()  # so that no hook starts a pass
        use_the_store(home, tmp_path)
    assert len(list(Home().folder.iterdir())) >= 15
    run("uninstall", "--delete-data", "--yes")
    assert not Home().folder.exists(), list(Home().folder.iterdir())


def test_every_path_that_home_offers_is_listed():
    names = [name for name, member in vars(Home).items() if isinstance(member, property)]
    assert [name for name in names if not is_listed(getattr(Home(), name).name)] == []


def test_no_module_names_an_unlisted_file_in_the_stores_folder():
    literal = re.compile(r'home\.folder / "([^"/]+)|Home\(\)\.folder / "([^"/]+)')
    sources = (path.read_text() for path in Path(agent_memory.__file__).parent.rglob("*.py"))
    names = {match[1] or match[2] for source in sources for match in literal.finditer(source)}
    assert [name for name in names if not is_listed(name)] == []


def test_the_files_that_the_sqlite_sink_names_are_listed():
    assert store_files.REMOVAL_LOG == removal_log.FILE
    assert store_files.SCRUB_DUE == removal_log.SCRUB_DUE
    assert store_files.FINGERPRINT_KEY == fingerprints.KEY_FILE
