"""A watcher that macOS keeps out of a folder: the open is denied, or it blocks on a prompt.

Both are injected. A named pipe blocks whoever opens it, and an audit hook denies the watcher alone.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from agent_memory.app.folder_access import how_to_grant_access
from agent_memory.core.home import Home
from agent_memory.ingest.watcher_status import running_watcher
from pipeline import folder_access
from tests.support import Conversation, configure, contents, eventually, git, ingest, run

EXCLUDED = '[capture]\nexclude_projects = ["example.com/client/*"]\n'

WATCHER = """
import errno, os, sys, threading
from agent_memory.__main__ import main
from agent_memory.ingest import watcher

event, path, outcome = sys.argv[1:]

def guard(name, arguments):
    if name == event and str(arguments[0]).startswith(path):
        if outcome == "block":
            open(os.path.expanduser("~/blocked"), "w").close()
            threading.Event().wait()
        raise PermissionError(errno.EPERM, "Operation not permitted")

sys.addaudithook(guard)
watcher.STOP_SECONDS = 0.2
sys.argv[1:] = ["ingest", "--watch", "--no-embed"]
main()
"""


@contextmanager
def watcher_that_cannot(event, path, outcome):
    with subprocess.Popen([sys.executable, "-c", WATCHER, event, path, outcome]) as process:
        try:
            eventually(lambda: (watcher := running_watcher(Home())) and watcher.pid)
            yield process
        finally:
            process.kill()


def repository(folder, remote):
    git("init", str(folder))
    git("-C", str(folder), "remote", "add", "origin", remote)
    return folder


def test_hooks_supply_the_projects_that_the_watcher_may_not_read(home):
    shop = repository(home / "Documents/shop", "git@example.com:me/shop.git")
    client = repository(home / "Documents/app", "git@example.com:client/app.git")
    configure(EXCLUDED)
    Conversation(home, "mine", shop).say("hello")
    Conversation(home, "theirs", client).say("hello")
    with watcher_that_cannot("open", home / "Documents", "deny"):
        eventually(lambda: running_watcher(Home()).unreadable == [str(home / "Documents")])
        assert not contents()
        for id, folder in (("theirs", client), ("mine", shop)):
            payload = json.dumps({"session_id": id, "cwd": str(folder)})
            run("hook", "claude-code", "Stop", stdin=payload)
        eventually(contents)
        run("ingest", "--no-embed")
        projects = {id: session["project"] for id, session in contents().items()}
        assert projects == {"claude-code:mine": "example.com/me/shop"}
        assert str(home / "Documents") in run("status").stdout
        assert "the watcher cannot read" in run("doctor", "--json", check=False).stdout


@pytest.mark.parametrize(("config", "stored"), [("", {"blocked", "free"}), (EXCLUDED, {"free"})])
def test_a_blocked_open_stalls_no_other_session(home, monkeypatch, config, stored):
    monkeypatch.setattr(folder_access, "WAIT_SECONDS", 0.5)
    file = repository(home / "blocked", "git@example.com:me/blocked.git") / ".git/config"
    settings = file.read_text()
    file.unlink()
    os.mkfifo(file)
    Conversation(home, "free", repository(home / "free", "git@example.com:me/free.git")).say("hi")
    blocked = Conversation(home, "blocked", home / "blocked").say("hello")
    configure(config)
    ingest()
    assert set(contents()) == {f"claude-code:{id}" for id in stored}
    assert str(home / "blocked") in folder_access.unreadable_folders()

    os.close(os.open(file, os.O_WRONLY))  # lets the thread that waits go on
    file.unlink()
    file.write_text(settings)
    blocked.say("again")
    ingest()
    assert contents()["claude-code:blocked"]["project"] == "example.com/me/blocked"
    assert str(home / "blocked") not in folder_access.unreadable_folders()


def test_sigterm_ends_a_watcher_that_is_stuck_in_an_open(home):
    transcript = Conversation(home, "s").say("hello").path
    with watcher_that_cannot("open", transcript, "block") as process:
        eventually((home / "blocked").exists)
        process.terminate()
        assert process.wait(20) == 0


def test_on_a_mac_the_advice_names_the_setting_and_the_program(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "Full Disk Access" in how_to_grant_access()
    assert os.path.realpath(sys.base_prefix) in how_to_grant_access()
