"""What cannot be understood is reported by `status`, and never stored as something else."""

import json

import pytest

from tests.sources.homes import LOGS, CodexLog, replay
from tests.support import ingest, run_json


@pytest.mark.parametrize("runtime", LOGS)
def test_a_call_with_no_name_is_drift_and_no_turn(home, runtime):
    log = LOGS[runtime](home)
    log.append(*log.header(), log.user("Go."), log.call(None), log.assistant("Done."))
    assert replay() == ["Go.", "Done."]
    assert [each["agent"] for each in run_json("status")["drift"]] == [runtime]


@pytest.mark.parametrize("runtime", ["codex", "copilot-cli", "gemini-cli", "grok"])
def test_a_prompt_of_an_unknown_shape_is_drift(home, runtime):
    log = LOGS[runtime](home)
    log.append(*log.header(), log.user({"words": "Go."}), log.assistant("Done."))
    ingest()
    assert [each["agent"] for each in run_json("status")["drift"]] == [runtime]


@pytest.mark.parametrize("runtime", LOGS)
def test_a_transcript_that_yields_nothing_is_named(home, runtime):
    log = LOGS[runtime](home)
    records = [*log.header(), log.user("Go."), log.assistant("Done.")]
    log.path.write_bytes("".join(f"{json.dumps(record)}\r" for record in records).encode())
    ingest()
    assert run_json("status")["empty_transcripts"] == [str(log.path)]


def test_a_session_that_has_only_begun_is_not_named(home):
    log = CodexLog(home)
    log.append(*log.header())
    ingest()
    assert run_json("status")["empty_transcripts"] == []
