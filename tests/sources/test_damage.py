"""A damaged record is repaired or skipped alone, and counted with its reason."""

import copy
import os
import tracemalloc

import pytest

from sources import lines, tailer
from sources.lines import MALFORMED, NOT_JSON, REPAIRED, TOO_DEEP, TOO_LONG
from sources.registry import SOURCES
from tests.sources.homes import (
    LOGS,
    ClaudeLog,
    damage,
    encode,
    files_in,
    install,
    replay,
)
from tests.support import ingest, run


@pytest.fixture(params=LOGS)
def log(request, home):
    """Each agent's log in turn, with one prompt in it."""
    log = LOGS[request.param](home)
    log.append(*log.header(), log.user("before"))
    return log


def with_field(line, value):
    """Return the line with an extra field that has this raw value."""
    return line.replace(b"{", b'{"extra": ' + value + b", ", 1)


CASES = {
    "lone surrogate": (lambda line: line.replace(b"dd", rb"\ud83d"), ["mi\ufffdle"], REPAIRED),
    "invalid UTF-8": (lambda line: line.replace(b"dd", b"\xe2\x82"), ["mi\ufffdle"], REPAIRED),
    "raw control character": (lambda line: line.replace(b"dd", b"\t"), ["mi\tle"], REPAIRED),
    "NaN": (lambda line: with_field(line, b"NaN"), ["middle"], REPAIRED),
    "NULs before a record": (lambda line: b"\0" * 5000 + line, ["middle"], NOT_JSON),
    "NULs in place of a record": (lambda line: b"\0" * 5000 + b"\n", [], NOT_JSON),
    "cut": (lambda line: line[:70] + b"\n", [], NOT_JSON),
    "cut, then whole": (lambda line: line[:70] + line, ["middle"], NOT_JSON),
    "whole, then cut": (lambda line: line[:-1] + line[:70] + b"\n", ["middle"], NOT_JSON),
    "newline lost": (lambda line: line[:-1], ["middle"], None),
    "U+2028": (lambda line: line.replace(b"dd", "\u2028".encode()), ["mi\u2028le"], None),
    "no object": (lambda line: b"[1, 2]\n", [], MALFORMED),
    "too deep": (lambda line: with_field(line, b"[" * 10**6 + b"]" * 10**6), [], TOO_DEEP),
}


@pytest.mark.parametrize("case", CASES)
def test_damage_costs_at_most_its_own_record(log, case):
    spoil, kept, reason = CASES[case]
    log.append(spoil(encode(log.assistant("middle"))), log.user("after"))
    assert replay() == ["before", *kept, "after"]
    assert damage() == ({reason: 1} if reason else {})


def test_a_record_cut_at_any_byte_leaves_the_one_spliced_to_it(log):
    line = encode(log.call("never", {"a": {"b": [{"c": 1}]}}))
    ends = range(1, len(line) - 2)
    for end in ends:
        log.append(line[:end], log.user(f"after {end}"))
    assert replay() == ["before", *(f"after {end}" for end in ends)]
    assert damage()[NOT_JSON] == len(ends)


def test_status_names_the_file_and_the_reason(log):
    log.append(b"{oops\n")
    ingest()
    report = run("status", "--json").stdout
    assert str(log.path) in report
    assert NOT_JSON in report


def test_damage_is_counted_once_however_often_the_file_is_read(log):
    log.append(b"{oops\n")
    ingest()
    log.append(b"{again\n")
    ingest()
    os.utime(log.path, (1, 1))
    assert ingest().transcripts == 1
    assert damage() == {NOT_JSON: 2}


def test_a_half_written_last_line_waits_for_its_end(log):
    line = encode(log.assistant("late"))
    log.append(line[:-9])
    assert replay() == ["before"]
    log.append(line[-9:-1])
    assert replay() == ["before", "late"]
    log.append(b"\n", log.user("after"))
    assert replay() == ["before", "late", "after"]
    assert damage() == {}


def test_a_line_past_the_limit_is_refused_and_the_rest_kept(log, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 1000)
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 10_000)
    long = "word " * 1500 + "end"
    log.append(log.assistant(long * 2), log.assistant(long), log.user("after"))
    assert replay() == ["before", long, "after"]
    assert damage() == {TOO_LONG: 1}


def test_a_100_mb_image_is_passed_over_in_bounded_memory(home):
    log = ClaudeLog(home)
    image = {"type": "image", "source": {"type": "base64", "data": "DATA"}}
    head, tail = encode(log.user([image, {"type": "text", "text": "What is this?"}])).split(b"DATA")
    log.append(head)
    for _ in range(100):
        log.append(b"iVBORw0KGgo+/AAB" * 65536)
    log.append(tail, log.assistant("A heron."))
    tracemalloc.start()
    try:
        ingest()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert replay() == ["What is this?", "[image]", "A heron."]
    assert peak < 40 << 20
    log.path.unlink()


def test_a_file_that_cannot_be_opened_is_tried_again_though_unchanged(log, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(13, "Permission denied", path)

    with monkeypatch.context() as patch:
        patch.setattr(tailer, "open", refuse, raising=False)
        assert ingest().failures == [(str(log.path), "Permission denied")]
    assert replay() == ["before"]


def test_a_file_name_need_not_be_utf8(home):
    log = ClaudeLog(home)
    log.path = log.path.with_name(os.fsdecode(b"caf\xe9.jsonl"))
    try:
        log.append(log.user("hello"))
    except OSError:
        pytest.skip("this file system allows no such name")
    assert replay() == ["hello"]


WRONG = (None, True, -1, 1e300, 2**64 - 1, "", "text", [], [None], [[]], {}, {"type": []})


def mangled(value):
    """Yield every value that differs from this one in one place, at any depth."""
    yield from WRONG
    places = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for place in places:
        for wrong in mangled(value[place]):
            changed = copy.copy(value)
            changed[place] = wrong
            yield changed


@pytest.mark.parametrize("runtime", LOGS)
def test_a_wrong_type_in_any_field_stops_nothing(runtime, home):
    install(runtime, home)
    source = SOURCES[runtime](os.environ)
    logs = {path for transcript in source.discover() for path in transcript.files}
    logs = [file for file in files_in(home) if str(file) in logs and file.suffix == ".jsonl"]
    records = {
        shape(record): record
        for file in logs
        for line in file.read_bytes().splitlines()
        for record in lines.parse_line(line, None)
    }
    log = LOGS[runtime](home)
    for record in records.values():
        log.append(*mangled(record))
    log.append(log.assistant("the last word"))
    assert replay("s1")[-1] == "the last word"
    assert damage().keys() == {MALFORMED}


def shape(value):
    """Return a value's structure, without its contents other than record types."""
    if isinstance(value, dict):
        return tuple(
            (k, v if k in ("type", "sessionUpdate") else shape(v)) for k, v in value.items()
        )
    return tuple(map(shape, value)) if isinstance(value, list) else None
