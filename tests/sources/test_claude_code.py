"""Claude Code cases that its fixture does not cover."""

import pytest

from sources.lines import MALFORMED
from tests.sources.homes import ClaudeLog, damage, replay, stored_effects, stored_sessions
from tests.support import ingest


@pytest.fixture
def log(home):
    return ClaudeLog(home)


def text(words):
    """Return a text block."""
    return {"type": "text", "text": words}


def test_replies_that_share_an_id_across_prompts_stay_apart(log):
    log.append(log.user("one"), log.assistant("Done.", reply_id="msg"))
    log.append(log.user("two"), log.assistant("Done. Again.", reply_id="msg"))
    assert replay() == ["one", "Done.", "two", "Done. Again."]


def test_a_mangled_block_costs_only_itself(log):
    mangled = [None, "stray", text(7)]
    log.append(log.user([*mangled, text("asked")]))
    log.append(log.record("assistant", [*mangled, {"type": "new"}, text("answered")]))
    assert replay() == ["asked", "answered"]
    assert damage() == {MALFORMED: 6}


def test_a_shell_command_after_a_rewind_abandons_what_was_undone(log):
    log.append(log.user("one"), kept := log.assistant("1"), log.user("two"), log.assistant("2"))
    log.append(log.user("<bash-input>ls</bash-input>", parentUuid=kept["uuid"]))
    log.append(log.assistant("Empty."), log.user("three"))
    assert replay() == ["one", "1", "~two", "~2", "!ls", "Empty.", "three"]


def test_a_rewind_can_undo_a_shell_command(log):
    log.append(log.user("one"), kept := log.assistant("1"))
    log.append(log.user("<bash-input>ls</bash-input>"), log.assistant("Empty."))
    log.append(log.user("two", parentUuid=kept["uuid"]))
    assert replay() == ["one", "1", "~!ls", "~Empty.", "two"]


def test_a_second_rewind_can_go_further_back(log):
    log.append(log.user("a"), first := log.assistant("1"), log.user("b"))
    log.append(second := log.assistant("2"), log.user("c"))
    log.append(log.user("d", parentUuid=second["uuid"]), log.user("e", parentUuid=first["uuid"]))
    assert replay() == ["a", "1", "~b", "~2", "~c", "~d", "e"]


@pytest.mark.parametrize("parent", ["missing", None, "s1-3"], ids=["missing", "null", "itself"])
def test_a_broken_parent_is_no_rewind(log, parent):
    log.append(log.user("one"), log.assistant("1"), log.user("two", parentUuid=parent))
    assert replay() == ["one", "1", "two"]


def test_a_reused_uuid_is_no_rewind(log):
    log.append(log.user("one"), reused := log.assistant("1"), log.user("two"), log.assistant("2"))
    log.append({"type": "progress", "uuid": reused["uuid"], "parentUuid": log.last})
    log.append(log.user("three", parentUuid=reused["uuid"]))
    assert replay() == ["one", "1", "two", "2", "three"]


def subagent_records(log):
    """Return a sub-agent's own records of a lookup and a command, each with its result."""
    records = [log.user("Run the tests.")]
    for tool, arguments in [("Read", {"file_path": "cart.py"}), ("Bash", {"command": "make"})]:
        records.append(call := log.call(tool, arguments))
        result = {"type": "tool_result", "content": f"What {tool} gave."}
        records.append(log.user([result | {"tool_use_id": call["message"]["content"][0]["id"]}]))
    return records


def progress(log, inner):
    data = {"type": "agent_progress", "agentId": "a1", "message": inner}
    return log.record("progress", None, data=data)


def test_a_sub_agents_work_is_kept_from_progress_records_if_its_file_is_missing(home, log):
    log.append(log.user("one"), log.record("progress", None, data={"type": "hook_progress"}))
    for record in subagent_records(ClaudeLog(home, "inner")):
        log.append(progress(log, record))
        ingest()
    log.append(log.user("two"))
    assert replay() == ["one", "Bash\ncommand: make", "What Bash gave.", "two"]
    assert (stored_effects(), damage()) == ([["run", "make"]], {})


@pytest.mark.parametrize("file", ["s1/subagents/agent-a1", "agent-a1"])
def test_progress_records_do_not_double_a_sub_agents_own_file(home, log, file):
    subagent = ClaudeLog(home, file)
    records = [each | {"sessionId": "s1"} for each in subagent_records(subagent)]
    subagent.append(*records)
    log.append(log.user("one"), *(progress(log, each) for each in records))
    assert (replay("s1"), len(replay("a1"))) == (["one"], 5)


def test_our_command_run_by_the_person_leaves_only_its_refs(log):
    log.append(log.user("one"), log.user("<bash-input>agent-memory search tax</bash-input>"))
    log.append(log.user("<bash-stdout>k3f9_a8c2m0xq a quotation</bash-stdout>"))
    assert replay()[-1] == "[agent-memory result: k3f9_a8c2m0xq]"


def test_an_old_fork_is_known_by_the_session_id_on_its_copies(log):
    log.append(log.user("one", sessionId="s0"), log.assistant("1", sessionId="s0"), log.user("two"))
    ingest()
    fork = stored_sessions()["s1"]
    assert (fork["parent"], fork["relation"]) == ("s0", "fork")
    assert [turn[2:] for turn in fork["turns"]] == [["inherited"], ["inherited"], []]


def test_a_copy_that_compaction_repeats_leaves_a_forks_own_turns_its_own(log):
    log.append(log.user("one"), copied := log.assistant("1", requestSessionId="s0"))
    log.append(log.user("two"), log.assistant("2"), copied)
    ingest()
    flags = [turn[2:] for turn in stored_sessions()["s1"]["turns"]]
    assert flags == [["inherited"], ["inherited"], [], []]


def test_a_link_that_loops_hides_none_of_its_neighbours(log):
    log.append(log.user("one"))
    link = log.path.with_name("loop")
    link.symlink_to(link)
    assert [path for path, _ in ingest().failures] == [str(link)]
    assert list(stored_sessions()) == ["s1"]


def test_a_session_may_span_two_project_folders(log, home):
    log.append(log.user("one"))
    ingest()
    log.path = home / ".claude/projects/-a-worktree/s1.jsonl"
    log.path.parent.mkdir()
    log.append(log.user("two"))
    assert replay() == ["one", "two"]
