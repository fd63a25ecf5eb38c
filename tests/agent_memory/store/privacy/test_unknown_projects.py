"""Sessions whose project cannot be told are held back or sealed, until they are settled."""

import json
import shlex
import shutil

import pytest

from tests.support import (
    Conversation,
    app_line,
    call_tool,
    configure,
    contents,
    ingest,
    run,
    run_json,
)

EXCLUDED = '[capture]\nexclude_projects = ["example.com/client/*"]\n'
SEALED = '[privacy]\nsealed_projects = ["example.com/client/*"]\n'


def in_a_deleted_folder(home, clone):
    Conversation(home, "s", home / "gone now").say("wombat pricing")


def in_a_deleted_folder_of_a_repository(home, clone):
    Conversation(home, "s", clone("work") / "perhaps-a-clone").say("wombat pricing")


def in_an_unreadable_repository(home, clone):
    (config := clone("x") / ".git/config").unlink()
    config.symlink_to("config")  # which even root cannot open
    Conversation(home, "s", home / "x").say("wombat pricing")


def in_an_orphaned_worktree(home, clone):
    (home / "x").mkdir()
    (home / "x/.git").write_text(f"gitdir: {home}/deleted/.git/worktrees/x\n")
    Conversation(home, "s", home / "x").say("wombat pricing")


def with_no_directory(home, clone):
    path = home / ".cursor/projects/no-such-folder/agent-transcripts/s/s.jsonl"
    path.parent.mkdir(parents=True)
    content = [{"type": "text", "text": "<user_query>\nwombat pricing\n</user_query>"}]
    path.write_text(json.dumps({"role": "user", "message": {"content": content}}) + "\n")


@pytest.fixture(
    params=[
        in_a_deleted_folder,
        in_a_deleted_folder_of_a_repository,
        in_an_unreadable_repository,
        in_an_orphaned_worktree,
        with_no_directory,
    ]
)
def unknown(request, home, clone, monkeypatch):
    request.param(home, clone)
    monkeypatch.chdir(clone("shop"))


def unsettled():
    return run_json("status")["privacy"]["unsettled"]


def is_shown_to_agents():
    return "pricing" in call_tool("search", query="wombat", mode="keyword") + call_tool("search")


def test_with_no_rules_nothing_is_held(unknown):
    ingest()
    assert is_shown_to_agents()
    assert unsettled() == []


@pytest.mark.parametrize(("config", "state"), [(EXCLUDED, "held"), (SEALED, "sealed")])
def test_the_command_that_status_gives_settles_it(unknown, config, state):
    configure(config)
    ingest()
    assert bool(contents()) == (state == "sealed")
    assert not is_shown_to_agents()
    [entry] = unsettled()
    assert (entry["treated_as"], entry["sessions"]) == (state, 1)
    status = run("status").stdout
    assert entry["command"] in status
    assert "behind" not in status
    run(*shlex.split(entry["command"])[1:])
    assert is_shown_to_agents()
    assert unsettled() == []


@pytest.mark.parametrize("config", [EXCLUDED, SEALED])
def test_settled_as_a_covered_project_it_stays_covered(unknown, config):
    configure(config)
    ingest()
    [target] = run_json("settle", "--all", "--project", "git@example.com:client/core.git")[
        "settled"
    ]
    assert not is_shown_to_agents()
    report = run_json("status")["privacy"]
    assert (report["rules"][0]["sessions"], report["unsettled"]) == (1, [])
    run("settle", target)  # that was a mistake
    assert is_shown_to_agents()


def test_settling_cannot_undo_what_was_seen(home, clone):
    folder = clone("x", "git@example.com:me/core.git", "git@example.com:client/core.git")
    Conversation(home, "s", folder).say("hello")
    configure(EXCLUDED)
    ingest()
    shutil.rmtree(folder)
    assert "nothing to settle" in run("settle", folder, check=False).stderr


def test_a_rule_that_cannot_cover_a_deleted_folder_does_not_hold_it(home, clone):
    (home / "diary").mkdir()
    Conversation(home, "elsewhere", home / "gone").say("hello")
    Conversation(home, "covered", home / "diary/gone").say("hello")
    configure('[capture]\nexclude_paths = ["~/private"]\nexclude_projects = ["~/diary"]\n')
    ingest()
    assert list(contents()) == ["claude-code:elsewhere"]


def test_a_deleted_worktree_inside_a_repository_belongs_to_it(home, clone):
    Conversation(home, "s", clone("shop") / ".claude/worktrees/gone").say("hello")
    configure(EXCLUDED)
    ingest()
    assert list(contents()) == ["claude-code:s"]


def test_a_held_session_arrives_once_its_directory_can_be_read(home, clone):
    Conversation(home, "s", home / "on-a-drive").say("hello")
    configure(EXCLUDED)
    ingest()
    assert not contents()
    clone("on-a-drive")
    ingest()
    assert list(contents()) == ["claude-code:s"]


def test_import_and_record_say_what_they_hold_back(home, tmp_path, monkeypatch):
    Conversation(home, "s", home / "gone").say("hello")
    ingest()
    exported = run("export").stdout
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "second"))
    configure(EXCLUDED)
    line = json.dumps(app_line("1", "hi", cwd=str(home / "gone")))
    for command, text in ((["import", "-"], exported), (["record"], line)):
        refused = run(*command, stdin=text, check=False)
        assert refused.returncode == 1
        assert f"agent-memory settle {home}/gone" in refused.stderr
    assert not contents()
    run("record", stdin=json.dumps(app_line("1", "An app need have no directory", session="2")))
    run("settle", home / "gone")
    run("record", stdin=line)
    assert set(contents()) == {"claude-code:s", "support-bot:123", "support-bot:2"}
