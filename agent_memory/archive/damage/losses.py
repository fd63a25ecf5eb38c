"""Describes the data that damage has destroyed, for the reports of `repair` and `export`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from agent_memory.core.text import format_count
from sinks.sqlite.repair.rebuild import HistoryLosses

_CONSEQUENCES = {
    "forgotten": " They kept forgotten turns from being captured again.",
    "memory_forgotten": " They kept forgotten memories from being imported again.",
    "uploads": " Those sessions will be sent to the team server again.",
}


@dataclass(frozen=True)
class DataLoss:
    """One thing that could not be recovered, with a sentence that says so."""

    kind: Literal["text", "ref", "turns", "session", "memory", "task", "anchor", "rows"]
    id: str  # a turn's ref, a table's name, or the id of a session or an item of knowledge
    message: str
    session: str | None = None
    project: str | None = None


def lost_text(session: str, ref: str) -> DataLoss:
    """Describe a turn whose text cannot be read."""
    return DataLoss(
        "text", ref, f"The text of turn {ref} in {session} is damaged.", session=session
    )


def in_history(losses: HistoryLosses) -> Iterator[DataLoss]:
    """Describe each loss that a salvage of history found."""
    for session, ref in losses.texts:
        yield lost_text(session, ref)
    for session, ref in losses.refs:
        message = f"A message in {session} lost its ref, and is now {ref}."
        yield DataLoss("ref", ref, message, session=session)
    for session, count in losses.turns.items():
        message = f"{session} lost {format_count(count, 'turn')}."
        yield DataLoss("turns", session, message, session=session)
    for session in losses.descriptions:
        message = f"{session} lost its title and its parent, and perhaps its project."
        yield DataLoss("session", session, message, session=session)
    yield from in_tables(losses.rows)


def in_tables(lost_rows: Mapping[str, int | None]) -> Iterator[DataLoss]:
    """Describe the rows that each table lost. A count of None means that it is not known."""
    for table, count in lost_rows.items():
        lost = f"lost {format_count(count, 'row')}" if count else "may have lost rows"
        yield DataLoss("rows", table, f"The table {table} {lost}.{_CONSEQUENCES.get(table, '')}")
