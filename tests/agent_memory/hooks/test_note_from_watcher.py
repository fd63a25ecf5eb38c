"""A running watcher builds the start note, if that is sure to be the note the hook would build."""

import json
import os
import socket
import stat
import threading
from pathlib import Path

import pytest

from agent_memory.app.hook_context import note_client, note_server, session_start
from agent_memory.app.hook_context.note_client import ask_watcher, socket_path, surroundings
from agent_memory.app.hook_context.session_start import start_note
from agent_memory.core.home import Home
from agent_memory.runtime.shared_process import listen
from tests.support import Conversation, call_tool, configure, eventually, git, ingest, run, watching


@pytest.fixture
def shop(home, monkeypatch):
    """A checkout with a session, a task and a memory, as the working directory."""
    git("init", folder := home / "shop")
    git("-C", folder, "remote", "add", "origin", "git@example.com:us/shop.git")
    Conversation(home, "earlier", folder).say("Why did the zeppelin leak?", "A seam split.")
    ingest()
    monkeypatch.chdir(folder)
    call_tool("work", action="create_task", title="Mend the seam")
    call_tool("memory", command="create", path="/memories/a.md", file_text="Tabs")
    return str(folder)


def test_a_hook_gets_its_own_current_note_without_loading_the_store(shop, home, monkeypatch):
    def hook(directory, **variables):
        payload = json.dumps({"session_id": os.urandom(4).hex(), "cwd": str(directory)})
        environment = os.environ | variables | {"PYTHONPROFILEIMPORTTIME": "1"}
        done = run(
            "hook", "claude-code", "SessionStart", stdin=payload, env=environment, fork=False
        )
        return done.stdout, "sqlite3" in done.stderr

    configure(f"privacy.sealed_projects = ['{shop}']")
    path = socket_path(str(Home().folder))
    with watching("--no-embed"):
        eventually(lambda: os.path.exists(path))
        assert stat.S_IMODE(os.stat(Home().sockets).st_mode) == 0o700
        own, has_loaded = hook(shop, AGENT_MEMORY_AGENT_ID="another")  # which the watcher is not
        assert has_loaded
        assert all(part in own for part in ("zeppelin", "Mend the seam", "Tabs"))
        eventually(lambda: hook(shop) == (own, False))  # a busy machine may take too long once

        monkeypatch.setattr(note_client, "ACCEPT_SECONDS", 20)
        monkeypatch.setattr(note_client, "NOTE_SECONDS", 20)
        monkeypatch.chdir(home)
        call_tool("memory", command="create", path="/memories/b.md", file_text="Helium")
        outside = ask_watcher(str(Home().folder), str(home), "codex:new", 9000, takes_over=True)
        assert "Helium" in outside
        assert "zeppelin" not in outside
    assert not os.path.exists(path)


def test_a_note_depends_on_no_variable_that_is_not_compared(shop, monkeypatch):
    read = set()
    look_up = type(os.environ).__getitem__
    configure("privacy.sealed_projects = ['example.com/us/*']")
    with monkeypatch.context() as patch:
        patch.setattr(type(os.environ), "__getitem__", lambda *it: read.add(it[1]) or look_up(*it))
        assert "Mend the seam" in start_note(shop, "codex:new", 9000, takes_over=True)
    assert {name for name in read if not name.startswith(note_client.VARIABLES)} == {"HOME"}


@pytest.mark.parametrize(
    "case", ["usual", "gone", "upgraded", "protected", "unreadable", "another folder"]
)
def test_the_watcher_builds_no_note_that_may_be_wrong_or_unwanted(home, monkeypatch, case):
    built = []
    monkeypatch.setattr(session_start, "start_note", lambda *request: built.append(request))
    directory = str(home / ("Documents" if case == "protected" else "shop"))
    request = [surroundings(directory), directory, "codex:new", 9000, True]
    if case == "another folder":  # than the hook found at that path, as in a sandbox
        os.mkdir(directory)
    if case == "upgraded":
        monkeypatch.setattr(note_client, "_INSTALLATION", ["older"])
    monkeypatch.setattr(note_server, "unreadable_folders", lambda: ["/a"] * (case == "unreadable"))
    hook, watcher = socket.socketpair()
    with hook:
        hook.sendall(json.dumps(request).encode() + b"\n")
        if case == "gone":
            hook.close()
        note_server._answer(watcher)
    assert len(built) == (case == "usual")


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_hook_does_without_a_watcher_that_was_killed_or_is_stuck(is_listening):
    Home().sockets.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as watcher:
        watcher.bind(socket_path(str(Home().folder)))
        if is_listening:
            watcher.listen()
        assert ask_watcher(str(Home().folder), "/", "codex:new", 9000, takes_over=False) is None


def test_a_hook_does_without_a_watcher_that_stops_while_it_builds_the_note(monkeypatch):
    resumed = threading.Event()
    monkeypatch.setattr(session_start, "start_note", lambda *_: resumed.wait() and "late")
    monkeypatch.setattr(note_client, "ACCEPT_SECONDS", 20)
    monkeypatch.setattr(note_client, "NOTE_SECONDS", 0.05)
    Home().create()
    with listen(Path(socket_path(str(Home().folder)))) as listener:
        watcher = threading.Thread(target=lambda: note_server._answer(listener.accept()[0]))
        watcher.start()
        note = ask_watcher(str(Home().folder), "/", "codex:new", 9000, takes_over=False)
        resumed.set()
        watcher.join()
    assert note is None
