"""A backup never replaces a good copy with a bad one, and every copy is logged."""

import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agent_memory.app.backup import back_up
from agent_memory.app.transfer import export_to_file
from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.core.home import Home
from sinks.errors import DamagedError
from tests.agent_memory.archive.damage.stores import (
    exported,
    flip_in,
    logged_copies,
    overwrite,
    pages_of,
    query,
    repair,
)
from tests.support import git, owner_store, run, run_json, tree

# Sends itself a signal once the first copy is written.
INTERRUPTED = """
import os, sys
from agent_memory.__main__ import main
from agent_memory.app import backup
number = int(sys.argv.pop())
backup.flush = lambda _: os.kill(os.getpid(), number)
main()
"""


@pytest.fixture
def backups(sound_records, tmp_path):
    """Return a folder with a good backup, nightly.db, of a store that has a team's space."""
    space = Home(Home().spaces / "team")
    space.create()
    shutil.copy(Home().history, space.history)
    folder = tmp_path / "backups"
    folder.mkdir()
    run("backup", folder / "nightly.db")
    query(Home().history, "UPDATE sessions SET title = 'Changed since'")
    return folder


@pytest.mark.parametrize(
    "damage",
    [
        lambda home: overwrite(home.history, pages_of(home.history, "turns_in_order")[-1]),
        lambda home: overwrite(home.history, 1),
        lambda home: flip_in(home.history, "question3x7 "),
        lambda home: query(home.history, "UPDATE words_data SET block = x'07' WHERE id > 10"),
        lambda home: home.history.write_bytes(b""),
        lambda home: overwrite(home.knowledge, pages_of(home.knowledge, "tasks")[0]),
        lambda home: flip_in(Home(home.spaces / "team").history, "question3x7 "),
    ],
)
def test_damage_anywhere_replaces_no_file_of_a_backup_until_it_is_repaired(backups, damage):
    before = tree(backups)
    damage(Home())
    for name in ("nightly.db", "new.db"):
        with pytest.raises(DamagedError, match="agent-memory repair"):
            back_up(Home(), backups / name, force=True)
    assert tree(backups) == before
    repair()
    assert list(damaged_files(Home())) == []


def test_a_full_disk_replaces_nothing_and_leaves_nothing(backups):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    before = tree(backups)
    done = run("backup", backups / "nightly.db", "--force", check=False, preexec_fn=limit_file_size)
    assert (done.returncode, "Free some space" in done.stderr) == (1, True)
    assert tree(backups) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_backup_leaves_the_last_one_and_the_next_tidies_up(backups, number):
    before = tree(backups)
    arguments = ["backup", str(backups / "nightly.db"), "--force", str(number.value)]
    assert subprocess.run([sys.executable, "-c", INTERRUPTED, *arguments]).returncode
    assert tree(backups).items() >= before.items()
    assert (tree(backups) == before) == (number == signal.SIGTERM)
    back_up(Home(), backups / "nightly.db", force=True)
    assert tree(backups).keys() == before.keys()


def test_copies_are_listed_and_side_files_go_with_a_backup(sound_records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (Home().folder / "forgotten.jsonl").write_text("marks\n")
    back_up(Home(), Path("copy.db"), force=False)
    with owner_store() as opened:
        export_to_file(opened, Path("all.jsonl"), force=False)
    assert [(each["path"], each["kind"]) for each in logged_copies()] == [
        (str(tmp_path / "copy.db"), "history"),
        (str(tmp_path / "copy.knowledge.db"), "knowledge"),
        (str(tmp_path / "all.jsonl"), "export"),
    ]
    assert (Home().folder / "backups.jsonl").stat().st_mode & 0o077 == 0
    assert (tmp_path / "copy.forgotten.jsonl").read_text() == "marks\n"
    assert not (tmp_path / "copy.places.jsonl").exists()


def test_an_export_leaves_out_hidden_projects_and_their_sub_agents(sound_records):
    query(Home().history, "UPDATE sessions SET project = 'sealed' WHERE native_id = 'talk1'")
    adopted = "parent = 'claude-code:talk1', relation = 'subagent'"
    query(Home().history, f"UPDATE sessions SET {adopted} WHERE native_id = 'talk2'")
    flip_in(Home().history, "question1x7 ")
    records, export = exported(lambda project, *_: project in ("sealed", "example.com/acme/shop"))
    hidden = {"claude-code:talk1", "claude-code:talk2"}
    shown = (
        each for each in sound_records if hidden.isdisjoint([each.get("id"), each.get("session")])
    )
    assert records == [each for each in shown if each["type"] != "task"]
    assert export.lost == []


def test_git_cannot_add_a_backup_that_was_given_no_place(sound_records, home):
    git("init", "shop")
    (folder := home / "shop/src").mkdir()
    for _ in range(2):
        written = Path(run_json("backup", "--force", cwd=folder)["path"])
    git("-C", "shop", "add", ".")
    assert folder in written.parents
    assert subprocess.check_output(["git", "ls-files"], cwd=folder.parent) == b""
    assert Path(run_json("backup", cwd=home)["path"]).parent == home  # which is in no checkout


def test_a_folder_of_that_name_that_git_would_not_ignore_is_left_alone(sound_records, home):
    git("init", "shop")
    (folder := home / "shop/agent-memory-backups").mkdir()
    (folder / ".gitignore").write_text("*.log\n")
    before = tree(folder)
    assert "Name a file or a folder" in run("backup", cwd=folder.parent, check=False).stderr
    assert tree(folder) == before
