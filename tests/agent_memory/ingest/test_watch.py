"""`ingest --watch` keeps capturing through changes of files, config, version and process."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import anyio
import psutil
import pytest

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.ingest import embedder, watcher_status
from agent_memory.ingest.spool_reader import Request
from agent_memory.ingest.watcher_status import running_watcher
from pipeline.concurrency import Notify
from sinks.sqlite import counts
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect
from tests.support import (
    Conversation,
    configure,
    contents,
    eventually,
    every_byte,
    ingest,
    run,
    run_json,
    search,
    start,
    watching,
)
from tests.systems import allows_name


def test_a_watcher_catches_up_at_launch_follows_appends_and_stops_on_sigterm(home):
    talk = Conversation(home, "one").say("earlier")
    with watching("--no-embed") as process:
        assert search("earlier")
        talk.say("later")
        eventually(lambda: search("later"))
        assert run_json("status")["ingester"]["pid"] == process.pid
    assert process.returncode == 0
    assert running_watcher(Home()) is None


def test_roots_may_appear_vanish_and_come_back(home):
    with watching("--no-embed"):
        for name in ("first", "second", "third"):
            Conversation(home, name).say(name)
            eventually(lambda: search(name))  # noqa: B023
            shutil.rmtree(home / ".claude")
    assert len(contents()) == 3


def test_a_file_name_that_is_not_utf8_stops_nothing(home):
    if not allows_name(home, b"\xff.jsonl"):
        pytest.skip("this file system allows no such name")
    talk = Conversation(home, "one").say("hello")
    with watching("--no-embed"):
        shutil.copy(talk.path, os.fsencode(talk.path.parent) + b"/\xff.jsonl")
        Conversation(home, "two", "/home/dev/blog").say("afterwards")
        eventually(lambda: search("afterwards"))


def test_an_append_that_no_event_reports_is_found_by_the_timer(home, tmp_path):
    talk = Conversation(home, "one").say("hello")
    elsewhere = talk.path.rename(tmp_path / "one.jsonl")
    talk.path.symlink_to(elsewhere)  # a linked file is not watched
    with watching("--no-embed"):
        talk.say("unreported")
        eventually(lambda: search("unreported"))


def test_ingest_has_the_watcher_do_its_pass(home, tmp_path):
    old = Conversation(home, "one").say("hello")
    old.path.symlink_to(old.path.rename(tmp_path / "one.jsonl"))
    os.utime(old.path, (0, 0))  # so that neither events nor the timer look at it
    with watching("--no-embed"):
        old.say("unreported")
        assert run_json("ingest", "--no-embed")["turns"] == 1
        assert search("unreported")
    assert not list((Home().folder / "spool").iterdir())


def test_two_ingesters_at_once_store_everything_once(home, tmp_path):
    for number in range(40):
        Conversation(home, f"s{number}").say("hello", "hi").call("Read", {}, "output\n" * 9000)
    processes = [start("ingest", "--no-embed") for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    ingest(tmp_path / "clean")
    assert contents() == contents(tmp_path / "clean")


def test_a_second_watcher_stands_by_until_the_first_dies(home):
    with watching("--no-embed") as first, start("ingest", "--watch", "--no-embed") as second:
        try:
            eventually(lambda: f"Process {first.pid} is watching" in Home().log.read_text())
            run("ingest", "--no-embed")
            assert first.poll() is None
            first.kill()
            Conversation(home, "one").say("afterwards")
            eventually(lambda: search("afterwards"))
        finally:
            second.terminate()


def test_a_watcher_gives_way_to_another_version():
    with watching("--no-embed") as old, Request(Home(), {"request": "give way", "build": "new"}):
        assert old.wait(20) == 0


def test_a_watcher_whose_code_is_upgraded_starts_again():
    script = """
from agent_memory.core.home import Home
from agent_memory.app import ingest
from agent_memory.ingest import watcher
watcher.UPGRADE_CHECK_SECONDS = 0
watcher.installed_build = iter(["old", "old", "new"]).__next__
ingest.watch(Home(), with_embedding=False)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        try:
            eventually(lambda: getattr(running_watcher(Home()), "build", "") not in ("", "old"))
            assert running_watcher(Home()).pid == process.pid
        finally:
            process.terminate()


def test_a_changed_config_takes_effect_and_a_broken_one_pauses_capture(home):
    with watching("--no-embed"):
        configure("[capture]\nexclude_project = ['secret']")
        eventually(lambda: running_watcher(Home()).problem)
        Conversation(home, "one", "/home/dev/secret").say("hidden")
        Conversation(home, "two", home).say("shown")
        assert "unknown key capture.exclude_project" in running_watcher(Home()).problem
        configure("[capture]\nexclude_projects = ['secret']")
        eventually(lambda: search("shown"))
        eventually(lambda: not running_watcher(Home()).problem)
    assert b"hidden" not in every_byte()


def test_forgetting_works_beside_a_watcher(home):
    talk = Conversation(home, "one").say("regrettable", "fine")
    with watching("--no-embed"):
        run("forget", search("regrettable")[0].ref, "--yes")
        talk.say("more")
        eventually(lambda: search("more"))
        assert b"regrettable" not in every_byte()


def test_the_embedder_works_beside_a_watcher_and_dies_with_it(home, model):
    Conversation(home, "one").say("hello")
    with watching() as process, closing(connect(Home().history)) as db:
        eventually(lambda: not counts.backlog(db))
        [child] = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
        eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.anyio
async def test_the_embedder_exits_when_idle(home, model, monkeypatch):
    monkeypatch.setattr(embedder, "IDLE_SECONDS", 0.01)
    Conversation(home, "one").say("hello")
    run("ingest", "--no-embed")
    helpers = set(psutil.Process().children())  # the tests' own, such as the fork server
    async with open_connection(Home().history) as db, anyio.create_task_group() as tasks:
        backlog = SqliteBacklog(db)
        tasks.start_soon(embedder.keep_embedding, Home(), Config(), backlog, Notify())
        with anyio.fail_after(30):
            while await backlog.size() or set(psutil.Process().children()) - helpers:
                await anyio.sleep(0.05)
        tasks.cancel_scope.cancel()


def test_the_log_rotates():
    script = """
import logging
from agent_memory.core.home import Home
from agent_memory.ingest.logs import start_logging
Home().create()
start_logging(Home())
for _ in range(5000): logging.getLogger("pipeline").info("x" * 1000)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    sizes = [log.stat().st_size for log in Home().folder.glob("ingest.log*")]
    assert len(sizes) == 3
    assert max(sizes) <= 1 << 20


def test_the_build_changes_with_any_module_and_not_with_its_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(
        watcher_status, "__file__", str(tmp_path / "agent_memory/ingest/watcher_status.py")
    )
    folder = tmp_path / "sinks/sqlite"
    folder.mkdir(parents=True)
    (folder / "writer.py").write_text("old")
    before = watcher_status.installed_build()
    (folder / "writer.pyc").write_text("compiled")
    assert watcher_status.installed_build() == before
    (folder / "writer.py").write_text("newer")
    assert watcher_status.installed_build() != before
