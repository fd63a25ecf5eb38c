"""Finds OpenCode's sessions, and rebuilds those that have changed."""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources import restore_marks
from sources.databases import Catalog, files_of, rebuild
from sources.files import base_folder
from sources.lines import Record
from sources.opencode import database, storage
from sources.opencode.history import History, Message
from sources.opencode.messages import Parser
from sources.opencode.v1 import Upgrade
from sources.opencode.wording import WORDING
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.values import directory_or_none, mapping, text_or_none

_UNTITLED = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z")


class OpenCode:
    """The source for OpenCode's databases, and for its older JSON files."""

    runtime = "opencode"
    version = 3
    variables = ("OPENCODE_DB", "XDG_DATA_HOME")

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        usual = base_folder(environ, "XDG_DATA_HOME", ".local/share") / "opencode"
        self._chosen = usual / Path(environ.get("OPENCODE_DB") or "opencode.db").expanduser()
        self._folders = list(dict.fromkeys([self._chosen.parent, usual, *extra]))
        listing = database.Listing()
        self._catalog = Catalog(listing.thorough, listing.quick)

    def roots(self) -> list[Path]:
        return self._folders

    def indexes(self) -> list[Path]:
        return [file for each in self._databases() for file in files_of(each)]

    def _databases(self) -> list[Path]:
        found = [self._chosen]
        for folder in self._folders:
            found += [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]
        return list(dict.fromkeys(found))

    def discover(self) -> list[Transcript]:
        found = {each.native_id: each for each in self._catalog.transcripts(self._databases())}
        for folder in self._folders:
            in_files = storage.list_sessions(folder / "storage", found)
            found |= {each.native_id: each for each in in_files}
        return list(found.values())

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        out = Recorder()
        open_history = storage.open_history if transcript.files else database.open_history
        with open_history(transcript, out) as history:
            session = Session(self.runtime, transcript.native_id)
            session.cwd = directory_or_none(history.directory)
            if (title := text_or_none(history.title)) and not _UNTITLED.fullmatch(title):
                session.title = title
            if history.spawned_by:
                session.parent, session.relation = history.spawned_by, "subagent"
            elif history.forked_from:
                session.parent, session.relation = history.forked_from, "fork"
            out.written_by(history.version)
            yield from rebuild(session, out, _parse(session, history, out))
        yield out.batch(session, final=True)

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return WORDING.recover(call, result, failed)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["opencode", "--session", transcript.native_id]]


def _parse(session: Session, history: History, out: Recorder) -> Iterator[int]:
    upgrade = Upgrade(out)
    parser = Parser(out, session.native_id if history.spawned_by else None)
    forked_at = history.created if history.forked_from else None
    for message in history.messages:
        is_undone_from_here = message.id == history.revert.get("messageID")
        # An undo that names a part leaves the beginning of its message standing.
        out.abandoned |= is_undone_from_here and not history.revert.get("partID")
        out.inherited = bool(forked_at and message.created and message.created < forked_at)
        try:
            if message.data:
                upgraded = message if message.type else upgrade(message)
                out.at = upgraded.created
                before = len(out.changes)
                parser.add(upgraded)
                if record := _restored_record(message):
                    restore_marks.apply_marks(record, session, out, before)
        except SHAPE_ERRORS as error:
            out.skip(error)
        out.abandoned |= is_undone_from_here
        yield message.size


def _restored_record(message: Message) -> Record | None:
    """Return a message that `restore` wrote as one record. V1 has the marks in its first part."""
    part = message.parts[0] if message.parts else {}
    for holder in (message.data, part, mapping(part.get("state"))):
        if restore_marks.FIELD in (metadata := mapping(holder.get("metadata"))):
            return metadata | {"message": [message.data, message.parts]}
    return None
