"""What the example recorder writes is captured and can be replayed."""

import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_memory.core.home import Home
from tests.sources.homes import damage, replay, stored_effects, stored_sessions
from tests.support import FIXTURES, contents, ingest

EXAMPLES = FIXTURES.parent / "examples/custom-agents"
Recorder = runpy.run_path(str(EXAMPLES / "agent_memory_recorder.py"))["Recorder"]


def test_every_kind_of_turn_replays():
    recorder = Recorder("bot", 1, cwd="/shop", title="Refund", branch="main", parent=0)
    recorder.user("Où est\nma commande ?")
    recorder.context("A summary")
    recorder.thinking("Hmm")
    recorder.tool_call("c1", "amend", {"in": Path("faq.md")})
    recorder.tool_result("c1", {"code": 7}, failed=True, files=[Path("faq.md")])
    for _ in range(2):
        recorder.assistant("Sorry.", id="retried")
    ingest()
    assert stored_sessions()["1"] == {
        "native_id": "1",
        "title": "Refund",
        "cwd": "/shop",
        "project": "/shop",
        "branch": "main",
        "parent": "0",
        "relation": "subagent",
        "turns": [
            ["user", "Où est\nma commande ?"],
            ["context", "A summary"],
            ["thinking", "Hmm"],
            ["tool_call", "amend\nin: faq.md"],
            ["tool_result", "{'code': 7}", "failed"],
            ["assistant", "Sorry."],
        ],
    }
    assert (stored_effects(), damage()) == ([["edit", "faq.md"]], {})


@pytest.mark.parametrize("variable", [None, "XDG_DATA_HOME"])
def test_it_finds_the_default_inbox_and_keeps_it_private(variable, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENT_MEMORY_HOME")
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "data"))
    recorder = Recorder("bot", 1)
    recorder.user("hello")
    made = [Home().folder, Home().folder / "inbox", recorder.path]
    assert [path.stat().st_mode & 0o777 for path in made] == [0o700, 0o700, 0o600]
    assert replay() == ["hello"]


def test_any_session_id_gets_a_file_of_its_own_in_the_inbox():
    ids = ["../../a", "__/../a", "a", "A", ".", "語" * 200]
    for id in ids:
        Recorder("bot", id).user("hello")
    assert len({file.name.lower() for file in (Home().folder / "inbox").iterdir()}) == len(ids)
    ingest()
    assert contents().keys() == {f"bot:{id}" for id in ids}


def test_threads_may_share_a_session():
    said = [f"{number} {'word ' * 4000}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        pool.map(Recorder("bot", 1).user, said)
    assert (sorted(replay()), damage()) == (sorted(said), {})


APP = """
import resource
from agent_memory_recorder import Recorder

recorder = Recorder("bot", 1)
recorder.user("before")
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (recorder.path.stat().st_size + 30, usual[1]))
recorder.user("lost")
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
recorder.tool_call("c1", "lost", {(1, 2): "a key that JSON cannot hold"})
recorder.user("after")
"""


def test_a_turn_that_cannot_be_written_costs_only_itself_and_no_package_is_needed():
    command = [sys.executable, "-B", "-S", "-c", APP]
    done = subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True, check=True)
    assert done.stderr.count("A turn was not recorded") == 2
    assert replay() == ["before", "after"]
