"""Taking turns out for good. A plan is made first, so that it can be shown."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from pipeline.quotations import without_pastes
from sinks.rows import (
    EACH,
    FORGOTTEN,
    POSITIONAL,
    SELECT_FORGOTTEN,
    SELECT_TURNS,
    ForgetRule,
    ForgetRules,
    SessionRow,
    TurnRow,
    original_of,
)
from sinks.sqlite.edits import edit_session, mark_needs_scrub, next_seq
from sinks.sqlite.history import all_sessions
from sinks.sqlite.text_scan import pastes_citing
from sinks.sqlite.timeline import blank


@dataclass
class Plan:
    whole: set[str]  # the sessions that go entirely
    sessions: list[SessionRow] = field(default_factory=list)  # that lose something
    turns: dict[int, int] = field(default_factory=dict)  # how many, by session
    kept_in: Counter[str] = field(default_factory=Counter)  # copies that other sessions hold
    kept_keys: set[int] = field(default_factory=set)


def turn_rules(turn: TurnRow) -> list[ForgetRule]:
    """They cover a fork's copies too, those found later included."""
    rules = [ForgetRule(key=turn.key, since=turn.at, until=turn.at + 1)]
    if turn.flags & POSITIONAL:  # formats with no ids may give a copy a new time
        rules.append(ForgetRule(key=turn.key, digest=turn.digest))
    return rules


def plan(db: sqlite3.Connection, rules: list[ForgetRule]) -> Plan:
    made = Plan({rule.session for rule in rules if rule.session and rule.is_whole_session})
    covering = ForgetRules(rules)
    keys = [rule.key for rule in rules if rule.key is not None]
    sql = f"SELECT DISTINCT session FROM turns WHERE key IN {EACH}"
    with_keys = {id for (id,) in db.execute(sql, (json.dumps(keys),))} if keys else set()
    for session in all_sessions(db):
        if original_of(session.name) in made.whole:
            made.whole.add(session.name)
        if session.id in with_keys or covering.without_key(session):
            count = sum(covering.cover(session, turn) for turn in live_turns(db, session))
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


def live_turns(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN}"
    return [TurnRow(*row) for row in db.execute(sql, (session.id,))]


def rules_by_key(db: sqlite3.Connection, rules: list[ForgetRule], made: Plan) -> list[ForgetRule]:
    """Return a rule for each turn that goes, or a fork that turns up later would bring it back."""
    covering = ForgetRules(rules)
    return [
        rule
        for session in made.sessions
        for turn in live_turns(db, session)
        if turn.key not in made.kept_keys and covering.cover(session, turn)
        for rule in turn_rules(turn)
    ]


def forget(db: sqlite3.Connection, rules: list[ForgetRule]) -> bool:
    """Remove what the rules cover, in the caller's transaction. Returns whether there was any.

    The text stays in unused parts of the files until they are scrubbed.
    """
    made, covering = plan(db, rules), ForgetRules(rules)
    lasting = [*rules, *rules_by_key(db, rules, made)]
    for session in made.sessions:
        edit_session(db, session.id, partial(_blank, session, covering))
        if session.name in made.whole:
            db.execute("DELETE FROM turns WHERE session = ?", (session.id,))
            db.execute("DELETE FROM sessions WHERE id = ?", (session.id,))
        else:
            _withhold_title(db, session.id)
    remember(db, lasting)
    if made.sessions:
        for id, turns in pastes_citing(db, {session.tag for session in made.sessions}).items():
            edit_session(db, id, partial(_remove_pastes, turns))
            _withhold_title(db, id)
        mark_needs_scrub(db)
    return bool(made.sessions)


def _withhold_title(db: sqlite3.Connection, session: int) -> None:
    """An agent's title is made from what was said, often word for word."""
    db.execute("UPDATE sessions SET title = '' WHERE id = ?", (session,))


def _remove_pastes(ids: set[int], turns: list[TurnRow]) -> None:
    for turn in turns:
        if turn.id in ids:
            turn.text = without_pastes(turn.text)


def _blank(session: SessionRow, covering: ForgetRules, turns: list[TurnRow]) -> None:
    for turn in turns:
        if covering.cover(session, turn):
            blank(turn)


def remembered(db: sqlite3.Connection) -> list[ForgetRule]:
    return [ForgetRule(*row) for row in db.execute(SELECT_FORGOTTEN)]


def particular(rule: ForgetRule) -> bool:
    """Whether a rule names a session or a turn, and so means the same in any store."""
    return rule.session is not None or rule.key is not None


def remember(db: sqlite3.Connection, rules: Iterable[ForgetRule]) -> None:
    """Keep these turns from being stored in future."""
    seq, known = next_seq(db), set(remembered(db))
    new = [(*rule, seq) for rule in dict.fromkeys(rules) if rule not in known]
    db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?)", new)
