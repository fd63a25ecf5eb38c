"""Copilot CLI cases that its fixture does not cover."""

import os
from contextlib import closing
from itertools import islice

import pytest

from sources import tailer
from sources.copilot_cli import CopilotCli
from sources.lines import MALFORMED
from tests.sources.homes import CopilotLog, damage, encode, install, replay, stored_sessions
from tests.support import configure, contents, ingest


@pytest.fixture
def log(home):
    log = CopilotLog(home)
    log.append(*log.header())
    return log


def rewind(log, keep, *then):
    """Replace the log as `/rewind` does, with a new file of its first `keep` lines."""
    kept = log.path.read_bytes().splitlines(keepends=True)[:keep]
    log.path.unlink()
    log.append(*kept, *then)


def test_a_rewind_is_seen_though_the_file_has_outgrown_its_old_size(log):
    log.append(log.user("one"), log.assistant("1"), log.user("two"), log.assistant("2"))
    ingest()
    long = "three " * 100 + "end"
    rewind(log, 3, log.user(long))
    assert replay() == ["one", "1", "~two", "~2", long]


@pytest.mark.parametrize("batch_bytes", [1, tailer.BATCH_BYTES])
def test_a_rewind_reaches_a_subagent_that_was_spoken_to_again(log, monkeypatch, batch_bytes):
    monkeypatch.setattr(tailer, "BATCH_BYTES", batch_bytes)
    log.append(log.user("one"), log.user("task", "a"), log.assistant("done", "a"))
    log.append(log.user("two"), log.user("more", "a"))
    ingest()
    rewind(log, 4, log.user("three"))
    assert replay("a") == ["task", "done", "more"]
    log.append(log.user("other", "a"))
    assert replay("a") == ["task", "done", "~more", "other"]
    assert replay("s1") == ["one", "~two", "three"]


def test_a_stop_after_any_batch_loses_no_turn_of_any_session(home, tmp_path, monkeypatch):
    install("copilot-cli", home)
    ingest(tmp_path / "whole")
    monkeypatch.setattr(tailer, "BATCH_BYTES", 1500)
    read = CopilotCli.read

    for stop in range(1, 10):

        def interrupted(source, transcript, state, stop=stop):
            with closing(read(source, transcript, state)) as batches:
                yield from islice(batches, stop)
            raise OSError("stopped")

        with monkeypatch.context() as patch:
            patch.setattr(CopilotCli, "read", interrupted)
            assert ingest(tmp_path / str(stop)).failures
        assert ingest(tmp_path / str(stop)).failures == []
        assert contents(tmp_path / str(stop)) == contents(tmp_path / "whole")


def test_a_subagents_own_subagent_is_its_child(log):
    log.append(log.user("one"), log.user("outer", "a", source="agent-s1"))
    ingest()
    log.append(log.user("inner", "b", source="agent-a"))
    ingest()
    parents = {id: session["parent"] for id, session in stored_sessions().items()}
    assert parents == {"s1": None, "a": "s1", "b": "a"}


def test_a_subagent_of_an_excluded_project_is_not_kept(log):
    configure('[capture]\nexclude_projects = ["/shop"]')
    log.append(log.user("one"), log.user("task", "a"))
    ingest()
    assert contents() == {}


def test_a_subagent_shares_the_remote_of_a_directory_that_is_gone(home):
    log = CopilotLog(home)
    repository = {"hostType": "github", "repositoryHost": "github.com", "repository": "acme/shop"}
    log.append(log.event("session.start", context={"cwd": "/shop", **repository}))
    log.append(log.user("one"), log.user("task", "a"))
    ingest()
    assert [each["project"] for each in contents().values()] == ["github.com/acme/shop"] * 2


def test_a_fork_of_a_fork_is_linked_to_the_nearer_one(log):
    def forked_from(number):
        origin = f"00000000-0000-4000-8000-{number:012}"
        message = f'Forked from "A (b)" ({origin}) as "A (b) (fork)" (s1).'
        return log.event("session.info", infoType="fork", message=message)

    log.append(log.user("one"), forked_from(1), log.user("two"), forked_from(2), log.user("three"))
    ingest()
    session = stored_sessions()["s1"]
    assert session["parent"].endswith("2")
    assert ["inherited" in turn for turn in session["turns"]] == [True, True, False]


def test_the_folder_wins_over_the_flat_file(log):
    log.append(log.user("moved on"))
    log.path.parent.with_suffix(".jsonl").write_bytes(encode(log.user("left behind")))
    assert replay() == ["moved on"]


@pytest.mark.parametrize(
    ("workspace", "title"),
    [
        (b"name: no\n", "no"),
        (b'\xef\xbb\xbfname: "caf\\u00e9: 1"\r\n', "café: 1"),
        (b"name: [cut", "one"),
        (b"\xff\x00", "one"),
        (rb'name: "half \ud83d"', "half ?"),
        (rb'name: "\UFFFFFFFF"', "one"),
        (rb'name: "\U00110000"', "one"),
    ],
)
def test_a_rename_alone_is_noticed_and_a_damaged_one_costs_nothing(log, workspace, title):
    log.append(log.user("one"))
    ingest()
    log.path.with_name("workspace.yaml").write_bytes(workspace)
    assert ingest().failures == []
    assert stored_sessions()["s1"]["title"] == title


def test_the_output_of_our_own_command_typed_by_the_person_is_a_placeholder(log):
    command = {"command": "agent-memory search tax"}
    log.append(
        log.user("one"), log.event("tool.user_requested", toolCallId="c1", arguments=command)
    )
    output = {"toolCallId": "c1", "isUserRequested": True, "result": {"content": "quoted"}}
    log.append(log.event("tool.execution_complete", **output))
    assert replay()[1:] == ["!agent-memory search tax", "[agent-memory result: no refs]"]


def test_the_resume_command_names_the_session(log):
    source = CopilotCli(os.environ)
    assert [source.resume(each) for each in source.discover()] == [[["copilot", "--resume=s1"]]]


@pytest.mark.parametrize(("is_cut", "cwd"), [(True, "/elsewhere"), (False, "/shop")])
def test_the_workspace_gives_the_directory_only_if_the_log_has_lost_it(log, is_cut, cwd):
    if is_cut:
        log.path.write_bytes(log.path.read_bytes()[:40] + b"\n")
    log.path.with_name("workspace.yaml").write_text("cwd: /elsewhere")
    for text in ("one", "two"):
        log.append(log.user(text))
        ingest()
        assert stored_sessions()["s1"]["cwd"] == cwd


def test_a_mangled_call_costs_only_itself(log):
    log.append(log.event("assistant.message", content="one", toolRequests=[7, {"name": "view"}]))
    assert replay() == ["one", "view"]
    assert damage() == {MALFORMED: 1}
