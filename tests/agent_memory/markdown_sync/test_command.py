"""The `sync` command, and how its rows are exported, imported and redacted."""

import json
import signal
import subprocess
import sys
from functools import partial

from click.testing import CliRunner

from agent_memory.cli.main import app
from agent_memory.core.home import Home
from agent_memory.markdown_sync.service import ENTRIES_PER_COMMIT
from tests.support import configure, start

# The clock is read twice for each entry: for its memory, and then for its row.
KILLED_IN_ITS_SECOND_COMMIT = f"""
import itertools, os, signal
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.store.privacy import OWNER
from agent_memory.app.stores import open_store
from agent_memory.markdown_sync.service import Sync

def clock(ticks=itertools.count(1)):
    if (tick := next(ticks)) == 2 * {ENTRIES_PER_COMMIT + 10}:
        os.kill(os.getpid(), signal.SIGKILL)
    return tick

store = open_store(Home(), Config(), OWNER, clock)
Sync(store, store.caller(os.getcwd(), None, None)).import_notes()
"""


def command(*arguments, status=0):
    """Run a command in this process, check its status, and return its output or its JSON."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


sync = partial(command, "sync")


def memory_count(repo):
    with repo.memories() as memories:
        return len(memories.under())


def test_a_dry_run_writes_nothing(repo):
    repo.write("# Build\nUse pnpm.")
    assert "1 section in 1 file: 1 new." in sync("--dry-run")
    assert sync("status", "--json")["counts"]["new"] == 1
    assert "Options go after" in sync("--dry-run", "resolve", "x", "--keep", "file", status=2)
    assert not Home().knowledge.exists()


def test_a_conflict_is_shown_resolved_and_retired(repo):
    repo.write("# Build\nUse pnpm.")
    [entry] = sync("--json")["entries"]
    with repo.memories() as memories:
        memories.edit(*entry["memories"], lambda text: text.replace("pnpm", "yarn"))
    repo.write("# Build\nUse \x1b[2Jbun.")
    assert " -Use yarn.\n      +Use \\x1b[2Jbun.\n" in sync()
    [entry] = sync("status", "--json")["entries"]
    assert "1 edited" in sync("resolve", entry["id"], "--keep", "memory")
    assert f"MEMORY.md\n  {entry['id']}  edited      Build" in sync("retirement")
    assert sync("retirement", "--json")["files"] == [".claude/agent-memory/MEMORY.md"]


def test_a_skipped_file_fails_the_command_after_the_rest_is_imported(repo):
    repo.write("Fine.")
    repo.write(b"\xff", "bad.md")
    report = sync("--json", status=1)
    assert (report["counts"]["new"], len(report["problems"])) == (1, 1)


def test_after_export_and_import_nothing_is_doubled_or_brought_back(repo, home, monkeypatch):
    repo.write("# A\nOne.\n# B\nTwo.\n# C\nThree.")
    repo.sync()
    command("forget", f"{repo.notes}/b.md", "--yes")
    command("export", home / "all.jsonl")
    assert "Two." not in (home / "all.jsonl").read_text()
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(home / "new-store"))
    command("import", home / "all.jsonl")
    repo.write("# A\nOne.\n# B\nTwo.\n# C\nFour.")
    assert repo.states() == ["synced", "forgotten", "changed"]
    command("import", home / "all.jsonl")  # an older row does not replace a newer
    assert repo.states() == ["synced", "forgotten", "synced"]


def test_a_damaged_row_of_an_export_is_refused(repo, home):
    repo.write("One.")
    repo.sync()
    export = home / "all.jsonl"
    command("export", export)
    header, *_, row = export.read_text().splitlines()
    damage = [{"file": "a secret"}, {"holdings": [1]}, {"earlier": "x"}, {"at": None}, {"id": 1}]
    export.write_text(
        "\n".join([header, *(json.dumps(json.loads(row) | fields) for fields in damage), ""])
    )
    assert len(command("import", export, "--json", status=1)["problems"]) == len(damage)


def test_a_note_that_was_redacted_again_is_not_in_conflict_with_its_file(repo):
    repo.write("# Hosts\nUse falcon.")
    repo.sync()
    configure('privacy.patterns = ["falcon"]')
    command("redact", "--rescan")
    assert repo.states() == ["changed"]
    assert repo.texts() == {"hosts.md": "# Hosts\n\nUse [REDACTED:custom].\n"}


def test_killed_midway_and_resumed_twice_at_once_it_makes_each_note_once(repo):
    total = 3 * ENTRIES_PER_COMMIT
    repo.write("".join(f"# Topic {number}\nFact {number}.\n" for number in range(total)))
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_ITS_SECOND_COMMIT])
    assert killed.returncode == -signal.SIGKILL
    before = memory_count(repo)
    assert 0 < before < total
    racers = [start("sync", "--json", stdout=subprocess.PIPE) for _ in "ab"]
    imported = [json.loads(racer.communicate()[0])["counts"]["new"] for racer in racers]
    assert before + sum(imported) == memory_count(repo) == total
    assert set(repo.states()) == {"synced"}
