"""Taking turns out for good. A plan is made first, so that it can be shown."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from sinks.sqlite.database import transaction
from sinks.sqlite.editing import demand_scrub, edit_session, next_seq
from sinks.sqlite.history import all_sessions
from sinks.sqlite.rows import (
    EACH,
    FORGOTTEN,
    POSITIONAL,
    SELECT_FORGOTTEN,
    SELECT_TURNS,
    Forgotten,
    Rules,
    SessionRow,
    TurnRow,
)
from sinks.sqlite.timeline import blank


@dataclass
class Plan:
    whole: set[str]  # the sessions that go entirely
    sessions: list[SessionRow] = field(default_factory=list)  # that lose something
    turns: dict[int, int] = field(default_factory=dict)  # how many, by session
    kept_in: Counter[str] = field(default_factory=Counter)  # copies that other sessions hold
    kept_keys: set[int] = field(default_factory=set)


def turn_rules(turn: TurnRow) -> list[Forgotten]:
    """They cover a fork's copies too, those found later included."""
    rules = [Forgotten(key=turn.key, since=turn.at, until=turn.at + 1)]
    if turn.flags & POSITIONAL:  # formats with no ids may give a copy a new time
        rules.append(Forgotten(key=turn.key, digest=turn.digest))
    return rules


def plan(db: sqlite3.Connection, rules: list[Forgotten]) -> Plan:
    made = Plan({rule.session for rule in rules if rule.session and rule.is_whole_session})
    covering = Rules(rules)
    for session in all_sessions(db):
        if any(rule.applies_to(session) for rule in rules):
            count = sum(covering.cover(session, turn) for turn in _turns(db, session))
            if count or session.name in made.whole:
                made.sessions.append(session)
                made.turns[session.id] = count
    going = json.dumps([session.id for session in made.sessions if session.name in made.whole])
    sql = f"""SELECT name, key FROM turns JOIN sessions ON sessions.id = session
              WHERE session NOT IN {EACH} AND NOT flags & {FORGOTTEN} AND (key, digest) IN (
                  SELECT key, digest FROM turns WHERE session IN {EACH})"""
    for name, key in db.execute(sql, (going, going)) if made.whole else ():
        made.kept_in[name] += 1
        made.kept_keys.add(key)
    return made


def _turns(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN}"
    return [TurnRow(*row) for row in db.execute(sql, (session.id,))]


def forget(db: sqlite3.Connection, rules: list[Forgotten]) -> Plan:
    """All or nothing. The text stays in unused parts of the files until they are scrubbed."""
    with transaction(db):
        done = plan(db, rules)  # again, since more may have been captured meanwhile
        covering, lasting = Rules(rules), [*rules]
        for session in done.sessions:
            # By key too, or a fork that turns up later would bring them back.
            going = (turn for turn in _turns(db, session) if covering.cover(session, turn))
            lasting += chain(*(turn_rules(t) for t in going if t.key not in done.kept_keys))
            edit_session(db, session.id, partial(_blank, session, covering))
            if session.name in done.whole:
                db.execute("DELETE FROM turns WHERE session = ?", (session.id,))
                db.execute("DELETE FROM sessions WHERE id = ?", (session.id,))
            else:  # an agent's title is made from what was said, often word for word
                db.execute("UPDATE sessions SET title = '' WHERE id = ?", (session.id,))
        remember(db, lasting)
        demand_scrub(db)
    return done


def _blank(session: SessionRow, covering: Rules, turns: list[TurnRow]) -> None:
    for turn in turns:
        if covering.cover(session, turn):
            blank(turn)


def remembered(db: sqlite3.Connection) -> list[Forgotten]:
    return [Forgotten(*row) for row in db.execute(SELECT_FORGOTTEN)]


def particular(rule: Forgotten) -> bool:
    """Whether a rule names a session or a turn, and so means the same in any store."""
    return rule.session is not None or rule.key is not None


def remember(db: sqlite3.Connection, rules: Iterable[Forgotten]) -> None:
    """Keep these turns from being stored in future."""
    seq, known = next_seq(db), set(remembered(db))
    new = [(*rule, seq) for rule in dict.fromkeys(rules) if rule not in known]
    db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?)", new)
