"""Parses the bytes of a JSONL file into records, repairing what agents and crashes leave behind."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import orjson

from pipeline.model import MALFORMED as MALFORMED

Record = dict[str, Any]

PIECE_BYTES = 4 << 20
MAX_LINE_BYTES = 128 << 20  # not counting image data
MAX_SALVAGE_ATTEMPTS = 200

TOO_LONG = f"skipped: line over {MAX_LINE_BYTES >> 20} MB"
TOO_DEEP = "skipped: nested too deeply"
NOT_JSON = "skipped: cut or invalid JSON"
REPAIRED = "repaired: invalid text or number"

# The first characters stay, since they may complete an escape such as \n.
_BASE64_RUN = re.compile(rb"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{8})[A-Za-z0-9+/]{4096,}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_OBJECT_START = re.compile(r'\{\s*"')
_RECORD_END = re.compile(r"\s*(\{|\Z)")
_LENIENT_JSON = json.JSONDecoder(strict=False)


def read_lines(file: IO[bytes]) -> Iterator[tuple[bytes | None, int]]:
    """Yield each line, or None for one past the limit, with its size in the file.

    A last line with no newline is left for later, unless it is complete JSON already.
    """
    while line := file.readline(PIECE_BYTES):
        if line[-1:] == b"\n":
            yield line, len(line)
            continue
        kept, size, ended = _finish_long_line(line, file)
        if not ended and not (kept and _is_complete_object(kept)):
            return
        yield kept, size


def _finish_long_line(piece: bytes, file: IO[bytes]) -> tuple[bytes | None, int, bool]:
    """Return the rest of a line, its size in the file, and whether it has its newline.

    Image data is dropped piece by piece, so memory does not depend on how much there is.
    """
    pieces: list[bytes] = []
    size = kept = 0
    while True:
        size += len(piece)
        if kept <= MAX_LINE_BYTES:
            is_long = size >= PIECE_BYTES
            pieces.append(_BASE64_RUN.sub(rb"\1[binary data]", piece) if is_long else piece)
            kept += len(pieces[-1])
        else:
            pieces.clear()
        ended = piece[-1:] == b"\n"
        if ended or len(piece) < PIECE_BYTES or not (piece := file.readline(PIECE_BYTES)):
            return (b"".join(pieces) if kept <= MAX_LINE_BYTES else None), size, ended


def _is_complete_object(line: bytes) -> bool:
    text = _decode(line).strip()
    try:
        value, end = _LENIENT_JSON.raw_decode(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and end == len(text)


def parse_line(line: bytes | None, skipped: Counter[str]) -> list[Record]:
    """Return a line's records: one, unless it is damaged. Damage is counted in `skipped`."""
    if line is None:
        skipped[TOO_LONG] += 1
        return []
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return _salvage(line, skipped)
    if isinstance(record, dict):
        return [record]
    skipped[MALFORMED] += 1
    return []


def parse_object(document: bytes | None, skipped: Counter[str]) -> Record:
    """Return the one record in a file or a column, or an empty one if it is damaged or missing."""
    return next(iter(parse_line(document or b"", skipped)), {})


def _decode(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace").replace("\0", "")


def _salvage(line: bytes, skipped: Counter[str]) -> list[Record]:
    """Recover records that are spliced together, follow a cut one, or that only orjson refuses."""
    text = _decode(line).strip()
    records: list[Record] = []
    position = unclaimed = attempts = 0
    lost = False
    try:
        while attempts < MAX_SALVAGE_ATTEMPTS and (found := _OBJECT_START.search(text, position)):
            start = found.start()
            try:
                value, position = _LENIENT_JSON.raw_decode(text, start)
            except ValueError:
                position = start + 1
                attempts += 1
                continue
            after_damage = bool(text[unclaimed:start].strip())
            # An object inside the cut record is followed by a comma or a closing bracket.
            if not after_damage or _RECORD_END.match(text, position):
                records.append(_repair(text[start:position], value, line, skipped))
                lost = lost or after_damage
                unclaimed = position
    except RecursionError:
        skipped[TOO_DEEP] += 1
        return records
    if lost or unclaimed < len(text) or b"\0" in line:
        skipped[NOT_JSON] += 1
    return records


def _repair(source: str, value: Record, line: bytes, skipped: Counter[str]) -> Record:
    try:
        orjson.loads(source)
    except orjson.JSONDecodeError:
        skipped[REPAIRED] += 1
        repaired: Record = json.loads(
            _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))
        )
        return repaired
    if source.count("\ufffd") > line.count("\ufffd".encode()):
        skipped[REPAIRED] += 1
    return value
