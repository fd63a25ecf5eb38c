"""Reads the JSON files, one for each session, message and part, of OpenCode before its database."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.clock import DAY
from pipeline.protocols import Transcript
from sources.files import read_json_object, walk
from sources.lines import Record, parse_object
from sources.opencode.history import LATEST_MESSAGES, History, Message
from sources.recorder import Recorder
from sources.values import from_epoch, mapping, text_or_none


def list_sessions(storage: Path, known: Container[str]) -> list[Transcript]:
    """Return the sessions that are not `known`. Moving to a database leaves the files behind."""
    found: list[Transcript] = []
    for path in walk(storage / "session", 1, found):
        native_id = Path(path).stem
        if path.endswith(".json") and native_id not in known:
            messages = storage / "message" / native_id
            latest = list(walk(messages, 0, found))[-LATEST_MESSAGES:]
            parts = [part for each in latest for part in walk(_parts(Path(each)), 0, found)]
            found.append(Transcript(native_id, path, (path, str(messages), *latest, *parts)))
    return found


@contextmanager
def open_history(transcript: Transcript, out: Recorder) -> Iterator[History]:
    """Open a session from its files."""
    path = Path(transcript.path)
    session = parse_object(path.read_bytes(), out.skipped)
    created = _time(session, "created")
    # Ids begin with a time too, but one that wraps around every two years.
    files = sorted(
        (_time(read_json_object(file), "created") or 0, file) for file in _messages(path)
    )
    copied = [at for at, _ in files if 0 < at < (created or 0)]
    yield History(
        directory=session.get("directory"),
        title=session.get("title"),
        version=session.get("version"),
        created=created,
        spawned_by=text_or_none(session.get("parentID")),
        forked_from=_origin(path, copied[-1]) if copied else None,
        revert=mapping(session.get("revert")),
        messages=(_message(file, out) for _, file in files),
    )


def _message(file: Path, out: Recorder) -> Message:
    documents = [each.read_bytes() for each in (file, *_json_files(_parts(file)))]
    data, *parts = (parse_object(document, out.skipped) for document in documents)
    return Message(
        id=file.stem,
        type=None,
        created=_time(data, "created"),
        data=data,
        parts=parts,
        size=sum(map(len, documents)),
    )


def _origin(fork: Path, last_copied: int) -> str | None:
    """Return the project's session in which a message of that time was first said."""
    for other in _json_files(fork.parent):
        session = read_json_object(other)
        times = (_time(read_json_object(file), "created") for file in _messages(other))
        began, updated = _time(session, "created") or 0, _time(session, "updated") or 0
        # A reply may begin after its session's time last moved, but not a day after.
        if began <= last_copied < updated + DAY and last_copied in times:
            return other.stem
    return None


def _messages(session: Path) -> list[Path]:
    return _json_files(session.parents[2] / "message" / session.stem)


def _parts(message: Path) -> Path:
    return message.parents[2] / "part" / message.stem


def _json_files(folder: Path) -> list[Path]:
    unreadable: list[Transcript] = []
    files = [Path(path) for path in walk(folder, 0, unreadable) if path.endswith(".json")]
    for each in unreadable:
        if each.error:
            raise each.error
    return files


def _time(record: Record, name: str) -> int | None:
    return from_epoch(mapping(record.get("time")).get(name))
