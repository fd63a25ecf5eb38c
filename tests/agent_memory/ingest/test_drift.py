"""`status` warns when an agent's newest files are no longer understood, and only then."""

import os

import pytest

from sources.registry import SOURCES
from tests.sources.homes import LOGS, ClaudeLog, CodexLog, install
from tests.support import every_byte, ingest, run, run_json


def write_session(home, number, *records):
    """Append records, or functions of the log that make them. A higher number is a newer file."""
    log = ClaudeLog(home, f"s{number}")
    log.append(*(record(log) if callable(record) else record for record in records))
    os.utime(log.path, (1_800_000_000 + number,) * 2)
    return log


def prompt(version):
    """Return a function that makes a prompt from that version of Claude Code."""
    return lambda log: log.user("Hello.", version=version)


def warnings():
    """Capture, and return the first sentence of each warning of drift."""
    ingest()
    return [drift["message"].partition(". ")[0] for drift in run_json("status")["drift"]]


def test_no_fixture_is_taken_for_drift(home):
    for runtime in SOURCES:
        install(runtime, home)
    assert warnings() == []


def test_new_files_with_no_messages_are_a_warning_until_one_has_some(home):
    for number in range(12):
        write_session(home, number, prompt("2.1.0"))
    changed = [{"type": "utterance", "version": "3.0.0", "text": "Hello."}] * 2
    write_session(home, 20, *changed)
    log = write_session(home, 21, *changed)
    assert warnings() == ["claude-code 3.0.0: its newest 2 files gave no messages"]
    assert run_json("status")["drift"][0]["path"] == str(log.path)
    assert "claude-code 3.0.0: its newest" in run("status").stdout
    write_session(home, 22, prompt("3.0.1"))
    assert warnings() == []


def test_known_records_that_no_longer_give_messages_are_a_warning(home):
    log = CodexLog(home)
    log.append(*log.header(cli_version="0.200.0"), *(log.call("shell") for _ in range(12)))
    assert warnings() == ["codex 0.200.0: its newest file gave no messages"]


@pytest.mark.parametrize(
    ("runtime", "kind"),
    [("copilot-cli", b"assistant.message"), ("antigravity-cli", b"PLANNER_RESPONSE")],
)
def test_replies_of_a_new_kind_are_a_warning_however_few(home, runtime, kind):
    for id in ("s1", "s2"):
        assert warnings() == []
        log = LOGS[runtime](home, id)
        log.append(*log.header(), log.user("Hello."), log.assistant("Hi."))
        log.path.write_bytes(log.path.read_bytes().replace(kind, b"answer"))
    [warning] = warnings()
    assert warning.endswith("2 files gave no replies, and records of unknown kinds (answer)")


def test_a_file_that_is_no_longer_json_is_a_warning(home):
    write_session(home, 1, b"role: user\ntext: Hello.\n")
    assert warnings() == ["claude-code (version unknown): its newest file gave no messages"]


def test_many_unknown_records_are_a_warning_however_the_file_arrives(home):
    for number in range(5):
        write_session(home, number, *[prompt("2.1.0")] * 100)
    log = write_session(home, 9, prompt("2.1.0"), *[{"type": "reply-v2"}] * 6)
    assert warnings() == []
    write_session(home, 9, *[{"type": "reply-v2"}] * 6, {"type": "thought"})
    assert warnings() == [
        "claude-code 2.1.0: 13 of 14 records in its newest file are of unknown kinds"
        " (reply-v2, thought)"
    ]
    log.path.write_bytes(b"")
    write_session(home, 9, prompt("2.1.0"))
    assert warnings() == []


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "mode"}] * 3,
        [lambda log: log.user("<command-name>/exit</command-name>"), *[{"type": "mode"}] * 20],
        [*[prompt("2.1.0")] * 100, *[{"type": "new-bookkeeping"}] * 15],
    ],
    ids=["just opened", "only local commands", "a little that is new"],
)
def test_ordinary_files_are_no_warning(home, records):
    write_session(home, 1, *records)
    assert warnings() == []


def test_neither_a_kind_nor_a_version_can_carry_a_secret_into_the_store(home):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
    write_session(home, 1, *[{"type": token, "version": token}] * 12, prompt("2.1.0"))
    assert "(other)" in warnings()[0]
    assert token.encode() not in every_byte()
