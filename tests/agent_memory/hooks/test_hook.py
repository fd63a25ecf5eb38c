"""The hook command: it never fails, and it triggers capture."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import spool
from tests.support import (
    COMMAND,
    Conversation,
    configure,
    contents,
    eventually,
    ingest,
    run,
    search,
    watching,
)

# A hook on a busy machine, where its child has to wait for its turn.
SLOW_TO_DETACH = """
import os, time
from agent_memory.hooks.main import hook
os.register_at_fork(after_in_child=lambda: time.sleep(0.3))
hook(["opencode", "session.idle"])
"""


def hook(event, talk, **more):
    """Run a Claude Code hook for a conversation, with any further fields in its payload."""
    payload = {"session_id": talk.id, "transcript_path": str(talk.path), **more}
    return run("hook", "claude-code", event, stdin=json.dumps(payload))


def detached_passes():
    """Return the pids of the capture passes that this test's hooks have started."""
    found = []
    for process in psutil.process_iter(["cmdline", "environ"]):
        is_pass = "agent_memory.app.detached_pass" in (process.info["cmdline"] or ())
        if is_pass and (process.info["environ"] or {}).get("HOME") == os.environ["HOME"]:
            found.append(process.pid)
    return found


def spooled():
    """Return the messages in the spool, oldest first."""
    messages = []
    for file in sorted(Home().folder.glob("spool/*")):
        with suppress(FileNotFoundError):  # a pass has just taken it
            messages.append(json.loads(file.read_bytes()))
    return messages


def test_a_spooled_message_holds_ids_and_paths_and_never_text(home, no_pass):
    talk = Conversation(home, "one")
    hook("UserPromptSubmit", talk, prompt="my words")
    [message] = spooled()
    assert message.pop("at")
    assert message == {
        "runtime": "claude-code",
        "event": "UserPromptSubmit",
        "session": "one",
        "transcript": str(talk.path),
    }


@pytest.mark.parametrize("arguments", [[], ["nope"], ["--bad", "-x", "more"], ["codex", "Stop"]])
@pytest.mark.parametrize(
    "payload",
    [b"", b"\xff{", b"[1]", b'{"session_id": {}}', b"[" * 100_000, b" " * (17 << 20)],
    ids=["empty", "binary", "list", "wrong type", "deep", "huge"],
)
def test_it_exits_0_in_silence_whatever_it_is_given(no_pass, arguments, payload):
    done = subprocess.run([COMMAND, "hook", *arguments], input=payload, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert len(spooled()) == 1


def test_it_exits_0_with_nowhere_to_write_or_a_stdin_that_never_closes(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "file/store"))
    with subprocess.Popen([COMMAND, "hook", "codex", "Stop"], stdin=subprocess.PIPE) as process:
        assert process.wait(20) == 0


def test_it_loads_none_of_the_pipeline(no_pass, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = run("hook", "codex", "Stop", stdin="{}").stderr
    assert "agent_memory.runtime.spool" in imported
    assert not [m for m in ("click", "sqlite3", "orjson", "anyio", "pipeline") if m in imported]


def test_with_no_service_one_detached_pass_captures_and_exits(home):
    talk = Conversation(home, "one")
    seen = set()
    for number in range(5):
        hook("Stop", talk.say(f"word{number}"))
        seen.update(detached_passes())
    talk.say("written after the last hook")
    eventually(lambda: not detached_passes())
    assert len(seen) == 1
    assert len(contents()[talk.name]["turns"]) == 6
    assert spooled() == []


def test_a_reply_written_after_a_hook_that_met_a_running_pass_is_captured(home):
    talk = Conversation(home, "one")
    hook("Stop", talk.say("first"))
    eventually(lambda: not spooled())
    spool.write_message(str(Home().folder), {"runtime": "claude-code", "event": "Stop"})
    eventually(lambda: not spooled())
    talk.say("written after the last hook")
    eventually(lambda: not detached_passes())
    assert len(contents()[talk.name]["turns"]) == 2


def test_the_pass_outlives_an_agent_that_kills_the_hooks_group_at_once(home):
    Conversation(home, "one").say("hello")
    command = [sys.executable, "-c", SLOW_TO_DETACH]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as hook:
        hook.wait()
    with suppress(ProcessLookupError):
        os.killpg(hook.pid, signal.SIGKILL)
    eventually(lambda: not spooled())
    eventually(lambda: not detached_passes())
    assert search("hello")


def test_a_payload_past_the_limit_is_recorded(no_pass):
    run("hook", "codex", "Stop", stdin=" " * (17 << 20))
    assert "payload was over 16 MB" in (Home().folder / store_files.HOOK_ERRORS).read_text()


def state(talk):
    return contents()[talk.name]["state"]


def test_a_session_ends_by_its_hook_and_is_active_again_if_it_grows(home):
    talk = Conversation(home, "one", start=datetime.now(UTC) - timedelta(minutes=5)).say("hello")
    with watching("--no-embed"):
        hook("Stop", talk)
        eventually(lambda: not spooled())
        assert state(talk) == "active"
        hook("SessionEnd", talk.say("goodbye"))
        eventually(lambda: state(talk) == "ended")
        assert search("goodbye")
        assert not detached_passes()
        talk.say("back again")
        eventually(lambda: state(talk) == "active")


def test_a_late_end_message_does_not_end_a_session_that_has_gone_on(home, no_pass):
    talk = Conversation(home, "one", start=datetime.now(UTC) + timedelta(seconds=30))
    hook("SessionEnd", talk)
    talk.say("resumed")
    ingest()
    assert (state(talk), spooled()) == ("active", [])


def test_a_session_ends_after_a_quiet_time(home):
    talk = Conversation(home, "one", start=datetime.now(UTC) - timedelta(minutes=40)).say("hello")
    ingest()
    assert state(talk) == "ended"
    configure("capture.quiet_minutes = 60")
    assert state(talk) == "active"


def test_it_works_from_a_directory_that_is_gone(tmp_path, no_pass):
    gone = tmp_path / "worktree"
    gone.mkdir()
    command = ["sh", "-c", 'rmdir "$PWD" && exec "$0" hook codex Stop', COMMAND]
    assert subprocess.run(command, cwd=gone, input=b"{}").returncode == 0
    assert len(spooled()) == 1


def test_no_stray_message_stops_or_prolongs_a_pass(home):
    spool.write_message(str(Home().folder), {"request": "pass"})
    Conversation(home, "one").say("hello")
    run("hook", "claude-code", "SessionEnd", stdin='{"session_id": "a\\ud800"}')
    eventually(lambda: spooled() == [{"request": "pass"}])  # the pass may not have started yet
    eventually(lambda: not detached_passes())
    assert search("hello")
    assert spooled() == [{"request": "pass"}]
