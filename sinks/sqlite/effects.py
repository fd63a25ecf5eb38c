"""Reading what tool calls did: the files that they edited and the commands that they ran."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.kinds import Action
from sinks.sqlite.rows import EACH, FAILED, FORGOTTEN, SELECT_TURNS, TURN_COLUMNS, TurnRow

MAX_TURNS_TO_RESULT = 200  # so that a call with no result costs no scan of its whole session

_CALL_COLUMNS = ", ".join(f"turns.{column}" for column in TURN_COLUMNS)


class EffectRow(NamedTuple):
    call: TurnRow
    action: Action
    target: str
    failed: bool | None  # None leaves that to the call's result
    project: str | None  # None for the session's own


def effects_in(db: sqlite3.Connection, sessions: Iterable[int]) -> list[EffectRow]:
    """Oldest first."""
    where = f"turns CROSS JOIN effects ON turn = id WHERE session IN {EACH}"
    return list(_select(db, where, json.dumps(list(sessions))))


def effects_on(db: sqlite3.Connection, action: Action, targets: Iterable[str]) -> list[EffectRow]:
    """Oldest first."""
    # Spelled out, which is how SQLite knows that it can use the index of fetches.
    where = f"effects CROSS JOIN turns ON turn = id WHERE action = '{action}' AND target IN {EACH}"
    return list(_select(db, where, json.dumps(list(targets))))


def edited_paths(db: sqlite3.Connection, containing: str) -> list[str]:
    sql = "SELECT DISTINCT target FROM effects WHERE action = 'edit' AND instr(target, ?)"
    return [path for (path,) in db.execute(sql, (containing,))]


def result_of(db: sqlite3.Connection, call: TurnRow) -> TurnRow | None:
    sql = f"""{SELECT_TURNS} WHERE session = ?1 AND position BETWEEN ?2 AND ?2 + ?3
              AND call = ?4 AND ?4 AND kind = 'tool_result' AND NOT flags & {FORGOTTEN}
              ORDER BY position LIMIT 1"""
    row = db.execute(sql, (call.session, call.position, MAX_TURNS_TO_RESULT, call.call)).fetchone()
    return TurnRow(*row) if row else None


def has_failed(db: sqlite3.Connection, effect: EffectRow) -> bool | None:
    """None if nothing says: the agent was stopped, or keeps no results."""
    if effect.failed is not None:
        return effect.failed
    result = result_of(db, effect.call)
    return bool(result.flags & FAILED) if result else None


def _select(db: sqlite3.Connection, where: str, *parameters: object) -> Iterator[EffectRow]:
    sql = f"""SELECT {_CALL_COLUMNS}, action, target, failed, project FROM {where}
              ORDER BY at, position, effects.rowid"""
    for *call, action, target, failed, project in db.execute(sql, parameters):
        failed = None if failed is None else bool(failed)
        yield EffectRow(TurnRow(*call), action, target, failed, project)
