"""Lists the sessions in Devin's database, and rebuilds those that have changed."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources.databases import Catalog, files_of, rebuild
from sources.devin.forest import Forest, Node
from sources.devin.messages import add_message
from sources.files import base_folder, home_folder
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.snapshot import Columns, optional, snapshot
from sources.values import from_epoch, text_or_none

_CHANNELS = ("cli", "cli-next")  # the stable and the preview build each have a folder


class Devin:
    """The source for Devin's database of sessions."""

    runtime = "devin"
    version = 4
    variables = ("CHISEL_SESSION_DB", "XDG_DATA_HOME")

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        data_folders = (
            base_folder(environ, "XDG_DATA_HOME", ".local/share"),
            home_folder(environ) / "Library/Application Support",
        )
        own = [data / "devin" / name / "sessions.db" for data in data_folders for name in _CHANNELS]
        if chosen := environ.get("CHISEL_SESSION_DB"):
            own = [Path(chosen).expanduser().absolute()]
        self._databases = [*own, *(folder / "sessions.db" for folder in extra)]
        self._catalog = Catalog(_list)

    def roots(self) -> list[Path]:
        return [database.parent for database in self._databases]

    def indexes(self) -> list[Path]:
        return [file for database in self._databases for file in files_of(database)]

    def discover(self) -> Iterator[Transcript]:
        yield from self._catalog.transcripts(self._databases)

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        with snapshot(transcript.path, _one_session, id=transcript.native_id) as copy:
            found = copy.execute("SELECT * FROM session").fetchone()
            if found is None:
                raise FileNotFoundError(transcript.path)
            cwd, title, head = found
            session = Session(self.runtime, transcript.native_id, text_or_none(cwd))
            out = Recorder()
            forest = Forest(copy, session.native_id, out)
            main = forest.main_history(head)
            subagents = forest.subagents()
            for agent_id, history in subagents.items():
                child = replace(session, native_id=f"{session.native_id}/{agent_id}")
                child.parent, child.relation = session.native_id, "subagent"
                entries = [(node, False) for node in history]
                yield from rebuild(child, out, _parse(entries, forest, out))
            session.title = None if title == "Untitled" else text_or_none(title)
            delegated = [node for history in subagents.values() for node in history]
            entries = forest.with_reverts(main, delegated)
            yield from rebuild(session, out, _parse(entries, forest, out))
        yield out.batch(session, final=True)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["devin", "--resume", transcript.native_id]]


def _parse(history: Iterable[tuple[Node, bool]], forest: Forest, out: Recorder) -> Iterator[int]:
    for node, is_reverted in history:
        out.abandoned = is_reverted
        message, out.at = forest.message(node)
        try:
            add_message(node, message, out)
        except SHAPE_ERRORS as error:
            out.skip(error)
        yield node.size


def _list(database: Path) -> list[Transcript]:
    with snapshot(str(database), _listing) as copy:
        return [
            Transcript(
                str(native_id),
                str(database),
                revision=repr((active_at, *revision)),
                modified_at=from_epoch(active_at, 1000) or 0,
            )
            for native_id, active_at, *revision in copy.execute("SELECT * FROM listing")
        ]


def _listing(columns: Columns) -> dict[str, str]:
    # No one column tells of every change: a rename moves no time, and a revert adds no row.
    has = columns("sessions")
    heads = "SELECT group_concat(chain_node_id) FROM live.subagent_heads WHERE session_id = s.id"
    return {
        "listing": f"""
            SELECT id, last_activity_at, {optional(has, "title")} AS title,
                {optional(has, "main_chain_id")} AS head,
                (SELECT count(*) || '/' || max(row_id) FROM live.message_nodes
                 WHERE session_id = s.id) AS nodes,
                ({heads if columns("subagent_heads") else "NULL"}) AS heads
            FROM live.sessions AS s WHERE NOT coalesce({optional(has, "hidden")}, 0)"""
    }


def _one_session(columns: Columns) -> dict[str, str]:
    has = columns("sessions")
    heads = "SELECT agent_id, chain_node_id FROM live.subagent_heads WHERE session_id = :id"
    return {
        "session": f"""
            SELECT working_directory, {optional(has, "title")} AS title,
                {optional(has, "main_chain_id")} AS head
            FROM live.sessions WHERE id = :id""",
        "nodes": f"""
            SELECT node_id, parent_node_id, created_at, CAST(chat_message AS BLOB) AS message,
                CAST({optional(columns("message_nodes"), "metadata")} AS BLOB) AS metadata
            FROM live.message_nodes WHERE session_id = :id ORDER BY node_id""",
        "heads": heads if columns("subagent_heads") else "SELECT 1, 1 WHERE 0",
    }
