"""Gemini CLI cases that its fixture does not cover."""

import hashlib
import json

import pytest

from pipeline.kinds import COMPACTED
from sources.lines import MALFORMED, NOT_JSON
from tests.sources.homes import GeminiLog, damage, encode, replay, stored_sessions
from tests.support import ingest

REOPENED = {"$set": {"sessionId": "s1"}}
TICK = {"$set": {"lastUpdated": "2026-03-02T09:00:00Z"}}


@pytest.fixture
def log(home):
    return GeminiLog(home)


def canned(log, text):
    """Return a reply that Gemini wrote itself, without asking the model."""
    return log.message("gemini", [{"text": text}])


def summary(log, text):
    """Return the two messages that a compaction writes."""
    return [log.user(text), canned(log, "Got it. Thanks for the additional context!")]


def removal(*messages):
    """Return the edit that removes these messages from the context."""
    return {"$patch": {"removeIds": [message["id"] for message in messages]}}


def as_document(log, *messages):
    """Replace the log with a single JSON document, as older versions write it."""
    log.path.unlink(missing_ok=True)
    document = log.path.with_suffix(".json")
    document.write_text(json.dumps({"sessionId": log.id, "messages": messages}, indent=2))
    return document


def test_a_summary_without_its_tag_is_never_taken_for_a_prompt(log):
    said = [log.user("one"), log.assistant("1")]
    text, accepted = summary(log, "So far")
    log.append(*said, REOPENED, text)
    assert replay() == ["one", "1"]
    log.append(accepted, log.user("one"), canned(log, "1"), removal(*said), log.user("two"))
    assert replay() == ["one", "1", "So far", COMPACTED, "two"]
    assert stored_sessions()["s1"]["turns"][2] == ["context", "So far"]


@pytest.mark.parametrize("text", ["So far", "<state_snapshot>So far</state_snapshot>"])
def test_an_import_of_a_compacted_session_keeps_the_turns_after_the_summary(log, text):
    log.append(log.message("info", "Imported", id="import-1"), *summary(log, text))
    log.append(log.user("one"), canned(log, "1"), log.user("two"), log.assistant("2"))
    assert replay() == [text, COMPACTED, "one", "1", "two", "2"]
    assert stored_sessions()["s1"]["turns"][0] == ["context", text]


def test_the_first_prompt_after_a_resume_does_not_wait_for_its_reply(log):
    log.append(log.user("one"), log.assistant("1"), REOPENED, log.user("two"), TICK)
    assert replay() == ["one", "1", "two"]


def test_a_rewind_to_a_compactions_copy_undoes_the_original(log):
    said = [log.user("go"), log.assistant("1"), log.user("go"), log.assistant("2")]
    copy = log.user("go")
    log.append(*said, REOPENED, *summary(log, "So far"), copy, canned(log, "2"), removal(*said))
    log.append({"$rewindTo": copy["id"]}, log.user("stop"))
    assert replay() == ["go", "1", "~go", "~2", "~So far", f"~{COMPACTED}", "stop"]


def test_a_history_written_out_again_with_no_summary_is_not_doubled(log):
    setting = "<session_context>Today</session_context>"
    said = [log.message("info", "Hello"), log.user(setting), log.user("one"), log.assistant("1")]
    log.append(*said, log.user(setting), log.user("one"), canned(log, "1"), removal(*said))
    log.append(log.user("two"))
    assert replay() == ["one", "1", "two"]


def test_a_replaced_list_adds_what_is_new_and_removes_nothing(log):
    kept = [log.user("two"), log.assistant("2")]
    log.append(log.user("one"), log.assistant("1"), *kept)
    compacted = [*summary(log, "So far"), log.user("two"), canned(log, "2")]
    log.append({"$set": {"messages": compacted}})
    log.append({"$set": {"messages": [*compacted, log.user("three")]}})
    assert replay() == ["one", "1", "two", "2", "So far", COMPACTED, "three"]


def test_a_rollback_of_a_reply_that_went_on_to_call_a_tool_abandons_nothing(log):
    prompt, reply = log.user("one"), log.assistant("Looking.")
    log.append(prompt, reply, reply | {"toolCalls": [{"name": "ls"}]}, {"$rewindTo": prompt["id"]})
    assert replay() == ["one", "Looking.", "ls"]


def test_geminis_own_nudge_does_not_repeat_the_prompt_that_it_displays(log):
    nudge = log.user("Please continue.", displayContent=[{"text": "one"}])
    log.append(log.user("one"), nudge, log.assistant("1"), log.user("Please continue."))
    assert replay() == ["one", "1", "Please continue."]


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Output: no\nExit Code: 127", True),
        ("Output: no\nError: (none)\nExit Code: 2\nSignal: (none)", True),
        ("Output: a log of\nExit Code: 2\nand more\nProcess Group PGID: 7", False),
    ],
)
def test_only_the_shells_own_exit_code_fails_a_result(log, output, failed):
    result = [{"functionResponse": {"id": "c1", "response": {"output": output}}}]
    log.append(log.user("one"), log.call("run_shell_command", status="success", result=result))
    ingest()
    assert ("failed" in stored_sessions()["s1"]["turns"][-1]) == failed


def test_a_document_is_followed_as_it_is_rewritten_cut_and_resumed(log):
    said = [log.user("one"), log.assistant("1")]
    as_document(log, *said)
    assert replay() == ["one", "1"]
    said.append(log.user("two"))
    document = as_document(log, *said)
    assert replay() == ["one", "1", "two"]
    document.write_bytes(document.read_bytes()[:60])
    assert replay() == ["one", "1", "two"]
    assert damage() == {NOT_JSON: 1}
    log.append(*log.header(), *said, REOPENED, log.assistant("2"))
    assert replay() == ["one", "1", "two", "2"]


def test_a_session_may_span_files(log, home):
    as_document(log, log.user("one"))
    ingest()
    later = GeminiLog(home, name="session-2")
    later.append(later.user("two"))
    assert replay() == ["one", "two"]


def test_a_hashed_folders_directory_is_filled_in_once_gemini_lists_it(log, home):
    log.append(log.user("one"))
    log.move(hashlib.sha256(b"/shop").hexdigest())
    ingest()
    assert stored_sessions()["s1"]["cwd"] is None
    (home / ".gemini/projects.json").write_text('{"projects": {"/shop": "shop"}}')
    ingest()
    assert stored_sessions()["s1"]["cwd"] == "/shop"


def test_a_file_that_lost_its_header_goes_by_its_name(log):
    log.path.write_bytes(encode(log.user("one")))
    assert replay(log.path.stem) == ["one"]


def test_a_mangled_call_costs_only_itself(log):
    log.append(log.assistant("said", toolCalls=[7, {"name": "glob"}]))
    assert replay()[-2:] == ["said", "glob"]
    assert damage() == {MALFORMED: 1}


def test_a_damaged_summary_does_not_let_the_copies_in(log):
    log.append(log.user("kept"), log.assistant("done"))
    before = replay()
    accepted = log.message("gemini", [{"text": "Got it. Thanks for the additional context!"}])
    log.append(b'{"type": "user", "cont\n', accepted, log.user("kept"))
    assert replay() == before


@pytest.mark.parametrize("marker", [b"\0" * 9, b"shop", b"/sh\0p"])
def test_a_damaged_marker_leaves_the_directory_to_the_list_of_projects(log, home, marker):
    log.append(log.user("one"))
    (home / ".gemini/projects.json").write_text('{"projects": {"/shop": "shop"}}')
    (home / ".gemini/tmp/shop/.project_root").write_bytes(marker)
    ingest()
    assert stored_sessions()["s1"]["cwd"] == "/shop"
