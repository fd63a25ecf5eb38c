"""Follows the JSONL files of one transcript from saved offsets, for any agent's parser.

A `.zst` file holds such lines compressed. A `.json` file is one record, which is never added to.
"""

import io
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, cast

import orjson
import zstandard

from pipeline.model import Batch, Change, Session
from pipeline.text import digest
from sources import restore_marks
from sources.lines import NOT_JSON, Record, parse_line, read_lines
from sources.recorder import SHAPE_ERRORS, Recorder

BATCH_BYTES = 2 << 20
SMALL_STATE_BYTES = 64 << 10
BUFFER_BYTES = 256 << 10
FINGERPRINT_BYTES = 4096


class Parser(ABC):
    """Folds one agent's records into changes. All that it remembers is in `state`."""

    state: Any  # a dataclass of offsets and keys, never text

    def __init__(self, session: Session, out: Recorder) -> None:
        self.session = session
        self.out = out
        self.path = ""  # of the line being fed
        self.offset = 0
        self.guests: dict[str, tuple[Session, list[Change]]] = {}  # since the last batch

    @abstractmethod
    def feed(self, record: Record) -> None:
        """Add the changes of one record to `out`.

        A record of the wrong shape may raise.
        """

    def feed_restored(self, record: Record) -> None:
        """Add the changes of a record that `restore` wrote, whose marks say which turns it is."""
        before = len(self.out.changes)
        self.feed(record)
        restore_marks.apply_marks(record, self.session, self.out, before)

    @contextmanager
    def recording(self, guest: Session) -> Iterator[None]:
        """Send what is added meanwhile to another session that this transcript holds.

        A guest shares the transcript's directory. Its changes are stored ahead of the offsets,
        so a crash can repeat them: that is harmless for turns and effects, but not for a rewind.
        """
        _, changes = self.guests.setdefault(guest.native_id, (guest, []))
        own = self.out.changes
        self.out.changes = changes
        try:
            yield
        finally:
            self.out.changes = own

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:  # noqa: B027
        """Recover the text of turns that may still grow, from the records since an offset."""

    def flush(self) -> None:  # noqa: B027
        """Add the turns that may still grow, as they stand."""


MakeParser = Callable[[Recorder, dict[str, Any]], Parser]


@dataclass(slots=True)
class _Position:
    """How far a file has been read, and enough to notice if that part has changed since."""

    offset: int = 0
    inode: int = 0
    size: int = 0
    modified: int = 0
    fingerprint: int = 0


@dataclass(slots=True)
class _Saved:
    """The state that is saved with each batch, as JSON."""

    positions: dict[str, _Position] = field(default_factory=dict)  # by the path's digest
    parser: dict[str, Any] = field(default_factory=dict)
    recorder: dict[str, Any] = field(default_factory=dict)
    guests: list[str] = field(default_factory=list)  # those that have had their first batch


def tail(paths: Sequence[str], state: bytes | None, make_parser: MakeParser) -> Generator[Batch]:
    """Read on through a session's files, in order. If one was rewritten or moved, start again."""
    saved = _load(state, paths)
    state = state if saved else None
    saved = saved or _Saved()
    out = Recorder(saved.recorder)
    parser = make_parser(out, saved.parser)
    unbatched = 0

    def batches(final: bool) -> Iterator[Batch]:
        nonlocal state, unbatched
        parser.flush()
        yield from _guest_batches(parser, saved.guests, state)
        made = out.batch(parser.session, restart=state is None, final=final)
        state = orjson.dumps(replace(saved, parser=parser.state, recorder=out.saved()))
        made.state = state
        made.bytes_read = unbatched
        unbatched = 0
        yield made

    for path in paths:
        position = saved.positions.setdefault(_path_key(path), _Position())
        with _open(path) as (file, descriptor):
            parser.path = path
            if position.offset:
                parser.resume(partial(_reread, file, end=position.offset))
                _seek(file, position.offset)
            for line, size in _read_document(file) if _is_document(path) else read_lines(file):
                parser.offset = position.offset
                for record in parse_line(line, out.skipped):
                    out.census.records += 1
                    try:
                        if restore_marks.FIELD in record:
                            parser.feed_restored(record)
                        else:
                            parser.feed(record)
                    except SHAPE_ERRORS as error:
                        out.skip(error)
                position.offset += size
                unbatched += size
                # Each batch saves the whole state, which must not cost more than its own lines.
                if unbatched >= BATCH_BYTES and unbatched + SMALL_STATE_BYTES >= len(state or b""):
                    _stamp(position, path, descriptor)
                    yield from batches(final=False)
            if _is_compressed(path) and not position.offset:
                raise EOFError("the compressed file is cut short")
            if _is_compressed(path) and file.tell() > position.offset:
                out.skipped[NOT_JSON] += 1  # nobody will finish this last line
                position.offset = file.tell()
            _stamp(position, path, descriptor)
    yield from batches(final=True)


def _guest_batches(parser: Parser, started: list[str], state: bytes | None) -> Iterator[Batch]:
    """Yield a batch for each guest session that has changes.

    They carry the previous state, so the offsets move only once every session has its changes.
    """
    host = parser.session
    for guest, changes in parser.guests.values():
        if changes:
            restart = guest.native_id not in started
            if restart:
                started.append(guest.native_id)
            with parser.recording(guest):
                made = parser.out.batch(replace(guest, cwd=host.cwd, remote=host.remote), restart)
            made.state = state
            yield made
    parser.guests.clear()


def first_record(path: str, having: str) -> Record:
    """Return a file's first record that has this key, or an empty one if there is none yet."""
    with _open(path, io.DEFAULT_BUFFER_SIZE) as (file, _):
        for line, _ in read_lines(file):
            for record in parse_line(line, Counter()):
                if having in record:
                    return record
    return {}


def _load(state: bytes | None, paths: Sequence[str]) -> _Saved | None:
    """Return the saved state, or None if the files no longer continue from it."""
    if state is None:
        return None
    fields = orjson.loads(state)
    positions = {name: _Position(**each) for name, each in fields.pop("positions").items()}
    present = {_path_key(path): path for path in paths}
    known = [name for name in present if name in positions]
    has_new = len(known) < len(present)
    # A new file carries on from the others only if it comes after them and replaces none.
    if has_new and list(positions) != list(present)[: len(positions)]:
        return None
    if not all(_continues(present[name], positions[name]) for name in known):
        return None
    return _Saved(positions, **fields)


def _continues(path: str, before: _Position) -> bool:
    """Return whether the part of a file that was read is unchanged."""
    if _is_document(path):
        return False
    now = _Position(before.offset)
    with open(path, "rb") as file:
        _stamp(now, path, file.fileno())
    if now.size > before.size and not _is_compressed(path):
        now.size, now.modified = before.size, before.modified
    return now == before


def _stamp(position: _Position, path: str, descriptor: int) -> None:
    """Record in `position` what the file looks like now."""
    status = os.fstat(descriptor)
    end = status.st_size if _is_compressed(path) else position.offset
    length = min(end, FINGERPRINT_BYTES)
    edges = os.pread(descriptor, length, 0) + os.pread(descriptor, length, end - length)
    position.inode, position.size = status.st_ino, status.st_size
    position.modified, position.fingerprint = status.st_mtime_ns, digest(edges)


def _read_document(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    document = file.read()
    yield document, len(document)


def _reread(file: IO[bytes], start: int, end: int) -> Iterator[Record]:
    file.seek(start)
    for line, size in read_lines(file):
        yield from parse_line(line, Counter())
        start += size
        if start >= end:
            return


def _seek(file: IO[bytes], offset: int) -> None:
    if file.seekable():
        file.seek(offset)
        return
    while offset and (passed := len(file.read(min(offset, BUFFER_BYTES)))):
        offset -= passed


@contextmanager
def _open(path: str, buffer_bytes: int = BUFFER_BYTES) -> Iterator[tuple[IO[bytes], int]]:
    with open(path, "rb", buffer_bytes) as file:
        if _is_compressed(path):
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield io.BufferedReader(cast("io.RawIOBase", stream), buffer_bytes), file.fileno()
        else:
            yield file, file.fileno()


def _is_compressed(path: str) -> bool:
    return path.endswith(".zst")


def _is_document(path: str) -> bool:
    return path.endswith(".json")


def _path_key(path: str) -> str:
    return f"{digest(os.fsencode(path)):x}"
