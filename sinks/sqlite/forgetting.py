"""Taking turns out for good. A plan is made first, so that it can be shown."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sinks.sqlite.database import transaction
from sinks.sqlite.editing import all_sessions, demand_scrub, edit_session, next_seq
from sinks.sqlite.rows import (
    EACH,
    FORGOTTEN,
    POSITIONAL,
    SELECT_FORGOTTEN,
    SELECT_TURNS,
    Forgotten,
    SessionRow,
    TurnRow,
)
from sinks.sqlite.timeline import blank


@dataclass
class Plan:
    rules: list[Forgotten]
    sessions: list[SessionRow] = field(default_factory=list)  # that lose something
    turns: dict[int, int] = field(default_factory=dict)  # how many, by session
    kept_in: dict[str, int] = field(default_factory=dict)  # copies that other sessions hold


def turn_rule(turn: TurnRow) -> Forgotten:
    """Covers a fork's copies too, those made later included."""
    return Forgotten(key=turn.key, digest=turn.digest if turn.flags & POSITIONAL else None)


def with_subagents(db: sqlite3.Connection, sessions: Iterable[SessionRow]) -> list[SessionRow]:
    children = defaultdict(list)
    for session in all_sessions(db):
        if session.relation == "subagent":
            children[session.parent].append(session)
    family = {session.name: session for session in sessions}
    waiting = list(family)
    while waiting:
        new = [child for child in children[waiting.pop()] if child.name not in family]
        family |= {child.name: child for child in new}
        waiting += [child.name for child in new]
    return list(family.values())


def plan(db: sqlite3.Connection, rules: list[Forgotten]) -> Plan:
    made = Plan(rules)
    whole = {rule.session for rule in rules if rule.is_whole_session}
    partial = [rule for rule in rules if not rule.is_whole_session]
    for session in all_sessions(db):
        its_rules = [Forgotten()] if session.name in whole else _applying(partial, session)
        sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN}"
        turns = (TurnRow(*row) for row in db.execute(sql, (session.id,))) if its_rules else ()
        count = sum(any(rule.covers(turn) for rule in its_rules) for turn in turns)
        if count or session.name in whole:
            made.sessions.append(session)
            made.turns[session.id] = count
    going = json.dumps([session.id for session in made.sessions if session.name in whole])
    sql = f"""SELECT name, count(*) FROM turns JOIN sessions ON sessions.id = session
              WHERE session NOT IN {EACH} AND NOT flags & {FORGOTTEN} AND (key, digest) IN (
                  SELECT key, digest FROM turns WHERE session IN {EACH}) GROUP BY name"""
    made.kept_in = dict(db.execute(sql, (going, going))) if whole else {}
    return made


def _applying(rules: list[Forgotten], session: SessionRow) -> list[Forgotten]:
    return [rule for rule in rules if rule.applies_to(session)]


def forget(db: sqlite3.Connection, rules: list[Forgotten]) -> Plan:
    """All or nothing. The text stays in unused parts of the files until they are scrubbed."""
    with transaction(db):
        done = plan(db, rules)  # again, since more may have been captured meanwhile
        whole = {rule.session for rule in rules if rule.is_whole_session}
        for session in done.sessions:
            if session.name in whole:
                _blank(db, session, [Forgotten()])
                db.execute("DELETE FROM turns WHERE session = ?", (session.id,))
                db.execute("DELETE FROM sessions WHERE id = ?", (session.id,))
            else:
                _blank(db, session, _applying(rules, session))
                # An agent's title is made from what was said, often word for word.
                db.execute("UPDATE sessions SET title = '' WHERE id = ?", (session.id,))
        remember(db, rules)
        demand_scrub(db)
    return done


def _blank(db: sqlite3.Connection, session: SessionRow, rules: list[Forgotten]) -> None:
    def edit(turns: list[TurnRow]) -> None:
        for turn in turns:
            if any(rule.covers(turn) for rule in rules):
                blank(turn)

    edit_session(db, session.id, edit)
    # What `prune` has emptied still shows in a replay, until it is forgotten too.
    for row in db.execute(f"{SELECT_TURNS} WHERE session = ?", (session.id,)).fetchall():
        turn = TurnRow(*row)
        if not turn.flags & FORGOTTEN and any(rule.covers(turn) for rule in rules):
            db.execute(f"UPDATE turns SET flags = flags | {FORGOTTEN} WHERE id = ?", (turn.id,))


def remembered(db: sqlite3.Connection) -> list[Forgotten]:
    return [Forgotten(*row) for row in db.execute(SELECT_FORGOTTEN)]


def remember(db: sqlite3.Connection, rules: Iterable[Forgotten]) -> None:
    """Keep these turns from being stored in future."""
    seq, known = next_seq(db), set(remembered(db))
    new = [(*rule, seq) for rule in dict.fromkeys(rules) if rule not in known]
    db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?)", new)
