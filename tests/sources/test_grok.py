"""Grok cases that its fixture does not cover."""

import json
import shutil

import pytest

from sources import tailer
from sources.lines import MALFORMED
from tests.sources.homes import GrokLog, damage, encode, replay, stored_sessions
from tests.support import contents, every_byte, ingest


@pytest.fixture
def log(home):
    return GrokLog(home)


def rewind(log, target):
    return log.update("rewind_marker", target_prompt_index=target)


def test_a_reply_that_grows_keeps_its_ref(log):
    log.append(log.user("one"), log.assistant("Hel", stream=1))
    ingest()
    [_, first] = contents()["grok:s1"]["turns"]
    log.append(log.assistant("lo.", stream=1))
    ingest()
    assert contents()["grok:s1"]["turns"][1:] == [first | {"text": "Hello."}]


def test_a_secret_split_between_chunks_and_passes_is_redacted(log):
    log.append(log.user("one"), log.assistant("Use <priv", stream=1))
    ingest()
    log.append(log.assistant("ate>swordfish</private> now.", stream=1))
    assert len(replay()) == 2
    assert b"swordfish" not in every_byte()


@pytest.mark.parametrize("batch_bytes", [1, tailer.BATCH_BYTES])
def test_a_reply_takes_its_place_with_its_first_visible_text(log, monkeypatch, batch_bytes):
    monkeypatch.setattr(tailer, "BATCH_BYTES", batch_bytes)
    log.append(log.user("one"), log.assistant("\n", stream=1))
    log.append(log.chunk("agent_thought", "Hm.", 1), log.assistant("Yes.", stream=1))
    assert replay() == ["one", "Hm.", "\nYes."]


def test_a_rewind_undoes_the_reply_to_a_prompt_that_was_all_injected(log):
    log.append(log.user("one", 1), log.assistant("1"))
    log.append(log.user("<resume-context>x</resume-context>", 2), log.assistant("2"))
    log.append(rewind(log, 2), log.user("three", 2))
    assert replay() == ["one", "1", "~2", "three"]


def test_a_rewind_to_a_lost_prompt_undoes_those_after_it(log):
    log.append(log.user("one", 1), b"{lost\n", log.user("three", 3), rewind(log, 2))
    assert replay() == ["one", "~three"]


def test_a_log_replaced_without_one_line_keeps_the_other_turns(log):
    records = [log.user("one"), log.assistant("1"), log.user("two"), log.assistant("2")]
    log.append(*records)
    ingest()
    before = contents()
    log.path.write_bytes(encode(*records[1:]))
    assert ingest().transcripts == 1
    assert contents() == before


def test_a_mangled_chunk_is_counted_and_the_reply_goes_on(log):
    log.append(log.user("one"), log.assistant("Hel", stream=1), log.assistant(7, stream=1))
    ingest()
    log.append(log.assistant("lo.", stream=1))
    assert replay() == ["one", "Hello."]
    assert damage() == {MALFORMED: 1}


@pytest.mark.parametrize(
    ("raw", "text"), [({"output": list(b"two files")}, "two files"), ("plain", "plain"), (None, "")]
)
def test_raw_output_is_kept_as_text(log, raw, text):
    log.append(log.user("one"), log.update("tool_call_update", status="completed", rawOutput=raw))
    assert replay() == ["one", text]


def test_a_new_summary_renames_a_session_whose_log_is_unchanged(log):
    log.append(log.user("one"))
    log.path.with_name("summary.json").write_text('{"generated_title": "Ha')
    ingest()
    assert stored_sessions()["s1"]["cwd"] == "/shop"
    log.path.with_name("summary.json").write_text(json.dumps({"generated_title": "Named"}))
    ingest()
    assert stored_sessions()["s1"]["title"] == "Named"


def test_a_sub_agent_in_another_group_is_linked_by_its_parents_log(log, home):
    child = GrokLog(home, "s2")
    child.append(child.user("task"))
    shutil.move(child.path.parent, home / ".grok/sessions/%2Fworktree/s2")
    ingest()
    log.append(log.user("one"), log.update("subagent_spawned", child_session_id="s2"))
    ingest()
    assert stored_sessions()["s2"]["parent"] == "s1"


def test_while_a_session_moves_the_longer_copy_is_read(log, home):
    log.append(log.user("one"))
    shutil.copytree(log.path.parent, home / ".grok/sessions/%2Fa/s1")
    log.append(log.user("two"))
    assert replay() == ["one", "two"]
