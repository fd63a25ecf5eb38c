"""Counts what history holds and what capture has left out, for `status` and `ingest deferred`."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.model import MALFORMED, FormatStats
from pipeline.privacy.policy import Origin
from pipeline.protocols import CursorSummary
from sinks.rows import FORGOTTEN
from sinks.sqlite.history import HAS_MESSAGES

SELECT_CURSOR_SUMMARIES = "SELECT id, signature, retry_at, error NOTNULL FROM cursors"


class Failure(NamedTuple):
    """A transcript that could not be read."""

    path: str
    error: str
    attempts: int  # 0 if it was not the content's fault, and is retried on every pass
    retry_at: int | None  # None once it is set aside until it changes


class TranscriptReport(NamedTuple):
    """What was found in one transcript."""

    agent: str
    path: str
    census: FormatStats
    unreadable: int  # records that were skipped
    misshapen: int = 0  # those among them that are JSON, but of an unknown shape


def transcript_reports(db: sqlite3.Connection) -> Iterator[TranscriptReport]:
    """Yield what was found in each transcript, by agent and then newest first."""
    sql = """SELECT substr(id, 1, instr(id, ':') - 1), path, census, skipped FROM cursors
             ORDER BY 1, modified_at DESC, id"""
    for agent, path, census, skipped in db.execute(sql):
        reasons = json.loads(skipped)
        lost = sum(n for reason, n in reasons.items() if reason.startswith("skipped"))
        stats = FormatStats(**json.loads(census))
        yield TranscriptReport(agent, path, stats, lost, reasons.get(MALFORMED, 0))


def empty_transcripts(db: sqlite3.Connection) -> list[str]:
    """Return the paths of the files that were read to their end, and held nothing that we know."""
    sql = """SELECT path, census FROM cursors
             WHERE state NOTNULL AND error IS NULL AND signature NOT IN ('', 'gone') ORDER BY 1"""
    paths = []
    for path, census in db.execute(sql):
        stats = FormatStats(**json.loads(census))
        if not (stats.messages or stats.context) and (stats.unknown or not stats.records):
            paths.append(path)
    return paths


def sessions_by_agent(db: sqlite3.Connection) -> dict[str, tuple[int, int]]:
    """Return each agent's number of sessions, and when the newest was last active."""
    sql = f"SELECT agent, count(*), max(updated_at) FROM sessions WHERE {HAS_MESSAGES} GROUP BY 1"
    return {agent: (count, newest) for agent, count, newest in db.execute(sql)}


def turns_by_agent(db: sqlite3.Connection) -> dict[str, Counter[str]]:
    """Return each agent's number of turns of each kind."""
    counts: dict[str, Counter[str]] = {}
    sql = f"""SELECT agent, kind, count(*) FROM turns JOIN sessions ON sessions.id = session
              WHERE NOT flags & {FORGOTTEN} GROUP BY 1, 2"""
    for agent, kind, count in db.execute(sql):
        counts.setdefault(agent, Counter())[kind] = count
    return counts


def origins(db: sqlite3.Connection) -> list[tuple[Origin, bool]]:
    """Return where each session comes from, and whether it is stored or was only seen."""
    sql = f"""SELECT sessions.project, sessions.cwd, name, path, 1 FROM sessions
              LEFT JOIN cursors ON cursors.id = name WHERE {HAS_MESSAGES}
              UNION ALL SELECT project, cwd, id, path, 0 FROM cursors
              WHERE state IS NULL AND error IS NULL AND signature NOT IN ('', 'gone')
              AND id NOT IN (SELECT name FROM sessions WHERE {HAS_MESSAGES})"""
    return [(Origin(*row), bool(is_stored)) for *row, is_stored in db.execute(sql)]


def backlog(db: sqlite3.Connection) -> int:
    """Return the number of messages that are waiting to be embedded."""
    return int(db.execute("SELECT count(*) FROM backlog").fetchone()[0])


def models(db: sqlite3.Connection) -> list[str]:
    """Return the names of the embedding models, the one that answers searches first."""
    return [name for (name,) in db.execute("SELECT name FROM models ORDER BY id")]


def skipped(db: sqlite3.Connection) -> list[tuple[str, str, int]]:
    """Return a (path, reason, count) row for each reason for which records were skipped."""
    rows = db.execute("SELECT path, skipped FROM cursors WHERE skipped != '{}' ORDER BY path")
    return [(path, *entry) for path, reasons in rows for entry in json.loads(reasons).items()]


def failures(db: sqlite3.Connection) -> list[Failure]:
    """Return the transcripts that could not be read, by path."""
    sql = "SELECT path, error, attempts, retry_at FROM cursors WHERE error NOTNULL ORDER BY path"
    return [Failure(*row) for row in db.execute(sql)]


def reconsider_left_out(db: sqlite3.Connection) -> None:
    """Have the next pass look again at each transcript that the privacy rules have kept out."""
    db.execute("UPDATE cursors SET signature = '' WHERE state IS NULL AND error IS NULL")


def retry_failures(db: sqlite3.Connection) -> None:
    """Have the next pass try each failed transcript again."""
    db.execute("UPDATE cursors SET attempts = 0, retry_at = 0 WHERE error NOTNULL")


def marks(db: sqlite3.Connection) -> dict[str, CursorSummary]:
    """Return a summary of each transcript's cursor, by the transcript's id."""
    return {id: CursorSummary(*summary) for id, *summary in db.execute(SELECT_CURSOR_SUMMARIES)}
