"""Removes turns from history for good. A plan can be made first, to show what would be lost."""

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
from sinks.sqlite.history import SqliteHistory, all_sessions
from sinks.sqlite.removal import embedded, subagent_copies
from sinks.sqlite.removal.sessions import delete_sessions
from sinks.sqlite.removal.text_scan import pastes_citing
from sinks.sqlite.session_turns import blank

_IS_LIVE = f"session = ? AND NOT flags & {FORGOTTEN}"


@dataclass
class Plan:
    """What a set of rules would remove from history."""

    whole: set[str]  # the names of the sessions that are removed entirely
    sessions: list[SessionRow] = field(default_factory=list)  # every session that loses something
    turns: dict[int, int] = field(default_factory=dict)  # how many are removed, by session id
    kept_in: Counter[str] = field(default_factory=Counter)  # copies that stay, by session name
    kept_keys: set[int] = field(default_factory=set)  # the keys of those copies


def turn_rules(turn: TurnRow) -> list[ForgetRule]:
    """Return the rules that forget a turn and any fork's copy of it, even one found later."""
    rules = [ForgetRule(key=turn.key, since=turn.at, until=turn.at + 1)]
    if turn.flags & POSITIONAL:  # formats with no ids may give a copy a new time
        rules.append(ForgetRule(key=turn.key, digest=turn.digest))
    return rules


def with_linked(db: sqlite3.Connection, rules: list[ForgetRule]) -> list[ForgetRule]:
    """Return the rules, with more for the turns that hold the same words as one that they cover.

    A tool call or result goes together with the messages that were taken from it, and a call
    with a result that quotes them. A sub-agent's goes together with its parent's copy.
    """
    candidates = _candidates(db, rules)
    rules = _with_embedded(db, rules, candidates)
    affected = {session.name for session in candidates}
    whole = _whole_sessions(rules)
    if copies := list(subagent_copies.rules_for_stored(db, ForgetRules(rules), affected, whole)):
        rules += _with_embedded(db, copies, _candidates(db, copies))
    return rules


def _with_embedded(
    db: sqlite3.Connection, rules: list[ForgetRule], candidates: list[SessionRow]
) -> list[ForgetRule]:
    rule_set = ForgetRules(rules)
    whole = _whole_sessions(rules)
    linked: list[TurnRow] = []
    for session in candidates:
        if session.name in whole or original_of(session.name) in whole:
            continue
        turns = live_turns(db, session)
        is_covered = partial(rule_set.cover, session)
        if any(map(is_covered, turns)):
            linked += embedded.linked(turns, is_covered)
            linked += embedded.quoting(SqliteHistory(db), turns, is_covered)
    return [*rules, *(rule for turn in linked for rule in turn_rules(turn))]


def plan(db: sqlite3.Connection, rules: list[ForgetRule]) -> Plan:
    """Work out what the rules would remove, without changing anything."""
    removal = Plan(_whole_sessions(rules))
    rule_set = ForgetRules(rules)
    for session in _candidates(db, rules):
        if original_of(session.name) in removal.whole:
            removal.whole.add(session.name)
        if session.name in removal.whole:
            [(count,)] = db.execute(f"SELECT count(*) FROM turns WHERE {_IS_LIVE}", (session.id,))
        else:
            count = sum(rule_set.cover(session, turn) for turn in live_turns(db, session))
        if count or session.name in removal.whole:
            removal.sessions.append(session)
            removal.turns[session.id] = count
    removed_ids = json.dumps(
        [session.id for session in removal.sessions if session.name in removal.whole]
    )
    sql = f"""SELECT name, key FROM turns JOIN sessions ON sessions.id = session
              WHERE session NOT IN {EACH} AND NOT flags & {FORGOTTEN} AND (key, digest) IN (
                  SELECT key, digest FROM turns WHERE session IN {EACH})"""
    if removal.whole:
        named = set(rules)
        for name, key in db.execute(sql, (removed_ids, removed_ids)):
            if ForgetRule(session=name, key=key) not in named:
                removal.kept_in[name] += 1
                removal.kept_keys.add(key)
    return removal


def _whole_sessions(rules: list[ForgetRule]) -> set[str]:
    return {rule.session for rule in rules if rule.session and rule.is_whole_session}


def _candidates(db: sqlite3.Connection, rules: list[ForgetRule]) -> list[SessionRow]:
    """Return the sessions in which the rules may cover a turn."""
    rule_set = ForgetRules(rules)
    keys = [rule.key for rule in rules if rule.key is not None]
    sql = f"SELECT DISTINCT session FROM turns WHERE key IN {EACH}"
    with_keys = {id for (id,) in db.execute(sql, (json.dumps(keys),))} if keys else set()
    return [each for each in all_sessions(db) if each.id in with_keys or rule_set.without_key(each)]


def live_turns(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    """Return a session's turns that have not been forgotten, without their text."""
    return [TurnRow(*row) for row in db.execute(f"{SELECT_TURNS} WHERE {_IS_LIVE}", (session.id,))]


def rules_by_key(
    db: sqlite3.Connection, rules: list[ForgetRule], removal: Plan
) -> list[ForgetRule]:
    """Return rules for each turn that a plan removes, so that no later fork brings it back."""
    rule_set = ForgetRules(rules)
    return [
        rule
        for session in removal.sessions
        for turn in live_turns(db, session)
        if turn.key not in removal.kept_keys
        if session.name in removal.whole or rule_set.cover(session, turn)
        for rule in turn_rules(turn)
    ]


def forget(db: sqlite3.Connection, rules: list[ForgetRule]) -> bool:
    """Remove what the rules cover, in the caller's transaction. Return whether there was any.

    The text stays in unused parts of the files until they are scrubbed.
    """
    rules = with_linked(db, rules)
    removal = plan(db, rules)
    rule_set = ForgetRules(rules)
    to_keep = [*rules, *rules_by_key(db, rules, removal)]
    for session in removal.sessions:
        if session.name not in removal.whole:
            edit_session(db, session.id, partial(_blank, session, rule_set))
            _withhold_title(db, session.id)
    delete_sessions(db, [each.id for each in removal.sessions if each.name in removal.whole])
    store_rules(db, to_keep)
    if removal.sessions:
        for id, turns in pastes_citing(db, {session.tag for session in removal.sessions}).items():
            edit_session(db, id, partial(_remove_pastes, turns))
            _withhold_title(db, id)
        mark_needs_scrub(db)
    return bool(removal.sessions)


def _withhold_title(db: sqlite3.Connection, session: int) -> None:
    """Clear a session's title, since agents make it from what was said, often word for word."""
    db.execute("UPDATE sessions SET title = '' WHERE id = ?", (session,))


def _remove_pastes(ids: set[int], turns: list[TurnRow]) -> None:
    for turn in turns:
        if turn.id in ids:
            turn.text = without_pastes(turn.text)


def _blank(session: SessionRow, rule_set: ForgetRules, turns: list[TurnRow]) -> None:
    for turn in turns:
        if rule_set.cover(session, turn):
            blank(turn)


def stored_rules(db: sqlite3.Connection) -> list[ForgetRule]:
    """Return the rules that are stored in the `forgotten` table."""
    return [ForgetRule(*row) for row in db.execute(SELECT_FORGOTTEN)]


def is_portable(rule: ForgetRule) -> bool:
    """Return whether a rule names a session or a turn, and so means the same in any store."""
    return rule.session is not None or rule.key is not None


def store_rules(db: sqlite3.Connection, rules: Iterable[ForgetRule]) -> None:
    """Store rules, so that the turns which they cover are not captured again."""
    seq = next_seq(db)
    known = set(stored_rules(db))
    new = [(*rule, seq) for rule in dict.fromkeys(rules) if rule not in known]
    db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?)", new)
