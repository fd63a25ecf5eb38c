import json
import signal
import subprocess
import time

from click.testing import CliRunner

from agent_memory.cli.app import app
from agent_memory.home import Home
from agent_memory.sync.syncing import ENTRIES_PER_COMMIT
from tests.support import COMMAND


def sync(*arguments, status=0):
    result = CliRunner().invoke(app, ["sync", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def count(repo):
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
    assert "    -Use yarn.\n    +Use \\x1b[2Jbun.\n" in sync()
    [entry] = sync("status", "--json")["entries"]
    assert "1 edited" in sync("resolve", entry["id"], "--keep", "memory")
    assert f"{entry['id']} edited: .claude/agent-memory/MEMORY.md › Build" in sync("retirement")
    assert sync("retirement", "--json")["files"] == [".claude/agent-memory/MEMORY.md"]


def test_a_skipped_file_fails_the_command_after_the_rest_is_imported(repo):
    repo.write("Fine.")
    repo.write(b"\xff", "bad.md")
    report = sync("--json", status=1)
    assert (report["counts"]["new"], len(report["problems"])) == (1, 1)


def test_killed_midway_and_resumed_twice_at_once_it_makes_each_note_once(repo):
    total = 4 * ENTRIES_PER_COMMIT
    repo.write("".join(f"# Topic {number}\nFact {number}.\n" for number in range(total)))
    with subprocess.Popen([COMMAND, "sync"], stdout=subprocess.DEVNULL) as killed:
        while killed.poll() is None and not count(repo):
            time.sleep(0.01)
        killed.kill()
    assert killed.returncode == -signal.SIGKILL
    assert 0 < (before := count(repo)) < total
    racers = [subprocess.Popen([COMMAND, "sync", "--json"], stdout=subprocess.PIPE) for _ in "ab"]
    imported = [json.loads(racer.communicate()[0])["counts"]["new"] for racer in racers]
    assert before + sum(imported) == count(repo) == total
    assert set(repo.states()) == {"synced"}
