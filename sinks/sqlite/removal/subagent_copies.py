"""Links a sub-agent's calls and results to the copies that its parent's transcript holds.

A copy has the kind, the call and the time of its original, but not always its key.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from pipeline.model import Batch, SubagentCopy, qualified_id
from sinks.rows import (
    EACH,
    FORGOTTEN,
    INHERITED,
    SELECT_TURNS,
    ForgetRule,
    ForgetRules,
    SessionRow,
    TurnRow,
    original_of,
)
from sinks.sqlite.history import all_sessions


def rules_for_arriving(db: sqlite3.Connection, batches: Sequence[Batch]) -> list[ForgetRule]:
    """Return a rule for each arriving turn whose copy or whose original is forgotten."""
    return [
        rule
        for batch in batches
        for rule in (*_rules_for_copies(db, batch), *_rules_for_originals(db, batch))
    ]


def _rules_for_originals(db: sqlite3.Connection, batch: Batch) -> Iterator[ForgetRule]:
    """Yield a rule for each of a sub-agent's turns whose copy in its parent is forgotten."""
    if batch.session.relation != "subagent":
        return
    # Only a session that has lost a turn has an empty title, so most are not searched.
    sql = f"""SELECT kind, call, at FROM turns WHERE flags & {FORGOTTEN} AND call
              AND session = (SELECT id FROM sessions WHERE name = ? AND title = '')"""
    if forgotten := set(db.execute(sql, (batch.session.parent_id,))):
        for turn in batch.turns:
            if (turn.kind, turn.call, turn.at) in forgotten:
                yield ForgetRule(session=batch.session.id, key=turn.key)


def _rules_for_copies(db: sqlite3.Connection, batch: Batch) -> Iterator[ForgetRule]:
    """Yield a rule for each copy whose sub-agent, or a turn with whose time, is forgotten."""
    copies = [change for change in batch.changes if type(change) is SubagentCopy]
    if not copies:
        return
    sql = f"SELECT since FROM forgotten WHERE key NOTNULL AND since IN {EACH}"
    times = {at for (at,) in db.execute(sql, (json.dumps([copy.at for copy in copies]),))}
    sql = """SELECT 1 FROM forgotten WHERE key IS NULL AND session IN (?, ?)
             AND coalesce(project, digest, since, until) IS NULL"""
    forgotten = set()
    for subagent, host in {(copy.subagent, copy.host) for copy in copies}:
        name = f"{batch.session.agent}:{subagent}"
        if db.execute(sql, (name, qualified_id(name, host))).fetchone():
            forgotten.add(subagent)
    for copy in copies:
        if copy.at in times or copy.subagent in forgotten:
            yield ForgetRule(session=batch.session.id, key=copy.key)


def rules_for_stored(
    db: sqlite3.Connection, rules: ForgetRules, affected: Collection[str], whole: Collection[str]
) -> Iterator[ForgetRule]:
    """Yield a rule for each copy whose original the rules cover, and the other way round.

    `affected` names the sessions in which they may cover a turn, and `whole` those that go
    entirely. A parent or a fork that goes entirely takes nothing from the others.
    """
    sessions = all_sessions(db)
    children = defaultdict(list)
    for session in sessions:
        children[session.parent, session.relation].append(session)
    for parent in sessions:
        subagents = children.get((parent.name, "subagent"))
        if not subagents or original_of(parent.name) in whole:
            continue
        line = [parent]
        for session in line:  # the list grows as it is walked, a generation at a time
            line += [fork for fork in children.get((session.name, "fork"), ()) if fork not in line]
        holders = [each for each in line if original_of(each.name) not in whole]
        if not any(each.name in affected for each in holders):
            subagents = [each for each in subagents if each.name in affected]
        for group in _with_copies(db, subagents, holders) if subagents else ():
            kept = [(session, turn) for session, turn in group if not rules.cover(session, turn)]
            if len(kept) < len(group):
                yield from (ForgetRule(session=each.name, key=turn.key) for each, turn in kept)


def _with_copies(
    db: sqlite3.Connection, subagents: list[SessionRow], holders: list[SessionRow]
) -> Iterator[list[tuple[SessionRow, TurnRow]]]:
    """Yield each of the sub-agents' own turns that the holders repeat, with those copies."""
    by_call: dict[tuple[str, int, int], list[tuple[SessionRow, TurnRow]]] = defaultdict(list)
    said_at = set()
    for holder in holders:
        for turn in _turns(db, holder):
            if turn.kind in ("user", "context"):
                said_at.add(turn.at)
            elif turn.call and not turn.flags & FORGOTTEN:
                by_call[turn.kind, turn.call, turn.at].append((holder, turn))
    for subagent in subagents:
        turns = [turn for turn in _turns(db, subagent) if not turn.flags & INHERITED]
        task_kind = "user" if any(turn.kind == "user" for turn in turns) else "context"
        has_task = False  # before its task, a sub-agent may repeat its parent's own turns
        for turn in turns:
            has_task |= turn.kind == task_kind and turn.at not in said_at
            if has_task and (copies := by_call.get((turn.kind, turn.call, turn.at))):
                yield [(subagent, turn), *copies]


def _turns(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    sql = f"{SELECT_TURNS} WHERE session = ? ORDER BY position"
    return [TurnRow(*row) for row in db.execute(sql, (session.id,))]
