"""Codex cases that its fixture does not cover."""

import pytest
import zstandard

from sources.lines import NOT_JSON
from tests.sources.homes import (
    CodexLog,
    damage,
    encode,
    expected_sessions,
    files_in,
    install,
    replay,
    stored_sessions,
)
from tests.support import contents, ingest, search


@pytest.fixture
def log(home):
    return CodexLog(home)


def item(log, form, id, text):
    """Return an `item_completed` event for a message."""
    content = [{"type": "text", "text": text}]
    return log.event("item_completed", item={"type": form, "id": id, "content": content})


def migrate(log, records):
    """Rewrite a log as `codex migrate-rollouts --apply` does, with ids that only count."""
    migrated = []
    for number, record in enumerate(records):
        said, at = record["payload"], {"timestamp": record["timestamp"]}
        if said.get("type") == "user_message":
            migrated.append(log.event("task_started", turn_id=f"rollout-{number}"))
            migrated.append(item(log, "UserMessage", f"item-{number}", said["message"]) | at)
        elif said.get("type") == "agent_message":
            migrated.append(item(log, "AgentMessage", f"item-{number}", said["message"]) | at)
        else:
            migrated.append(record)
    log.path.unlink(missing_ok=True)
    log.append(*(record | {"ordinal": number} for number, record in enumerate(migrated)))


def test_migration_keeps_refs_here_and_gives_the_same_elsewhere(log, tmp_path):
    records = [*log.header(), log.user("yes"), log.call("ls"), log.assistant("Done.")]
    records += [log.user("yes"), log.assistant("Done.")]
    log.append(*records)
    ingest()
    before = contents()
    migrate(log, records)
    assert ingest().transcripts == ingest(tmp_path / "other").transcripts == 1
    assert contents() == contents(tmp_path / "other") == before


def test_rolled_back_turns_outlive_the_migration_that_drops_them(log):
    kept = [*log.header(), log.user("one"), log.assistant("1")]
    undone = [log.user("two"), log.assistant("2"), log.event("thread_rolled_back", num_turns=1)]
    rest = [log.user("three"), log.assistant("3")]
    log.append(*kept, *undone, *rest)
    ingest()
    before = contents()
    migrate(log, kept + rest)
    ingest()
    assert contents() == before
    log.append(log.user("four"))
    assert replay() == ["one", "1", "~two", "~2", "three", "3", "four"]


def test_migrated_threads_are_not_taken_for_copies_of_each_other(home):
    for log in CodexLog(home, "s1"), CodexLog(home, "s2"):
        migrate(log, [*log.header(), log.user("Run the tests.")])
    ingest()
    assert len(search("tests")) == 2


def test_counted_ids_that_start_again_overwrite_nothing(log):
    log.append(*log.header())
    for turn_id, text in ("1", "a"), ("2", "b"), ("1", "c"):
        log.append(log.event("task_started", turn_id=turn_id), log.user(text))
        log.append(item(log, "AgentMessage", "msg_0", text.upper()))
    assert replay() == ["a", "A", "b", "B", "c", "C"]


def test_a_message_written_as_both_kinds_of_event_is_kept_once(log):
    log.append(*log.header())
    for number in range(2):
        log.append(item(log, "UserMessage", f"{number:032}", "yes"), log.user("yes"))
    assert replay() == ["yes", "yes"]


def test_a_legacy_fork_needs_no_copy_of_its_parents_header(log, home):
    copied = [log.user("one"), log.assistant("1")]
    log.append(*log.header(), *copied)
    fork = CodexLog(home, "s2")
    fork.append(*fork.header(forked_from_id="s1"), *copied, fork.user("two"))
    ingest()
    assert [t[2:] for t in stored_sessions()["s2"]["turns"]] == [["inherited"], ["inherited"], []]


def test_a_fork_gains_its_history_in_order_when_its_parent_turns_up(home, tmp_path):
    install("codex", home)
    parents = [file for file in files_in(home) if "-0001-" in file.name]
    for file in parents:
        file.rename(tmp_path / file.name)
    ingest()
    for file in parents:
        (tmp_path / file.name).rename(file)
    for file in files_in(home):
        if file.suffix == ".jsonl":
            file.write_bytes(file.read_bytes() + b"\n")
    ingest()
    assert stored_sessions() == expected_sessions("codex")


def test_a_renamed_thread_gets_its_title_with_no_new_line(log, home):
    log.append(*log.header(), log.user("one"))
    ingest()
    (home / ".codex/session_index.jsonl").write_bytes(encode({"id": "s1", "thread_name": "New"}))
    ingest()
    assert stored_sessions()["s1"]["title"] == "New"


@pytest.mark.parametrize(
    "command", [["agent-memory", "search", "tax"], '"/opt/my tools/agent-memory" replay s9']
)
def test_our_command_leaves_only_its_refs_however_it_is_spelled(log, command):
    output = {"type": "function_call_output", "call_id": "c1", "output": "k3f9_a8c2m0xq quoted"}
    log.append(*log.header(), log.user("one"), log.call("shell", {"command": command}))
    log.append(log.record("response_item", **output))
    assert replay()[-1] == "[agent-memory result: k3f9_a8c2m0xq]"


def test_our_command_run_by_the_person_leaves_only_its_refs(log):
    ran = {"type": "CommandExecution", "source": "user_shell", "aggregated_output": "quoted"}
    ran["command"] = ["sh", "-c", "agent-memory search tax"]
    log.append(*log.header(), log.user("one"), log.event("item_completed", item=ran))
    assert replay()[-1] == "!agent-memory search tax\n[agent-memory result: no refs]"


@pytest.mark.parametrize(("task", "shown"), [("gAAAAAB" * 9, "[encrypted]"), ("調べて", "調べて")])
def test_a_task_is_kept_unless_it_is_ciphertext(log, task, shown):
    sent = log.record("response_item", type="agent_message", content=[{"encrypted_content": task}])
    log.append(*log.header(), sent, log.assistant("Done."))
    assert replay() == [shown, "Done."]


def compressed_path(log):
    return log.path.with_suffix(".jsonl.zst")


def test_the_plain_file_wins_over_its_compressed_twin(log):
    log.append(*log.header(), log.user("one"))
    compressed_path(log).write_bytes(zstandard.compress(log.path.read_bytes()))
    log.append(log.user("two"))
    assert replay() == ["one", "two"]


def test_a_crashed_threads_last_line_is_counted_once_it_is_compressed(log):
    data = encode(*log.header(), log.user("one"), b'{"timestamp": "20')
    compressed_path(log).write_bytes(zstandard.compress(data))
    assert replay() == ["one"]
    assert damage() == {NOT_JSON: 1}


@pytest.mark.parametrize("spoil", [lambda data: data[:-20], lambda data: b"junk" + data])
def test_a_broken_compressed_file_is_reported_by_name(log, spoil):
    compressed_path(log).write_bytes(
        spoil(zstandard.compress(encode(*log.header(), log.user("one"))))
    )
    assert [path for path, _ in ingest().failures] == [str(compressed_path(log))]
