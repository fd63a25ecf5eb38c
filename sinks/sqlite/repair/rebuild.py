"""Makes salvaged history consistent: it rebuilds lost rows from indexes, and finds lost text."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import starmap

from pipeline.kinds import MESSAGE_KINDS
from pipeline.model import Turn
from pipeline.refs import TURN_MASK, format_ref, session_tag
from pipeline.text import digest
from sinks import blocks
from sinks.history import DAMAGED_TEXT, LOST_TEXT
from sinks.rows import (
    EACH,
    FORGOTTEN,
    IS_MESSAGE,
    POSITIONAL,
    SELECT_TURNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    SessionRow,
    TurnRow,
    session_values,
    turn_values,
)
from sinks.sqlite.database import transaction
from sinks.sqlite.edits import next_seq, reindex_messages
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.repair.integrity import INVALID_HISTORY, all_texts
from sinks.sqlite.repair.salvage import Salvage
from sinks.sqlite.repair.schema import quote_name, tables_of

# Given a test of a transcript's id, yields the turns in those that pass, with their sessions' ids.
ReadAgain = Callable[[Callable[[str], bool]], Iterable[tuple[str, Turn]]]

UNKNOWN_AGENT = "unknown"
# What is lost from these is reported turn by turn, or is made again.
_ACCOUNTED_FOR = {
    "backlog", "blocks", "counters", "cursors", "fixed_errors", "messages", "models", "redaction",
    "secrets", "stale_tool_turns", "vectors",
}  # fmt: skip


@dataclass
class HistoryLosses:
    """What a repair could not recover from history."""

    texts: list[tuple[str, str]] = field(default_factory=list)  # each turn's session and ref
    refs: list[tuple[str, str]] = field(default_factory=list)  # the same, for turns given a new ref
    turns: Counter[str] = field(default_factory=Counter)  # whole turns, by session
    descriptions: list[str] = field(default_factory=list)  # sessions that lost their own row
    rows: dict[str, int | None] = field(default_factory=dict)  # of other tables
    texts_read_again: int = 0
    last_turn: int = 0  # turns with a higher id were captured afterwards


def rebuild_history(
    db: sqlite3.Connection, salvage: Salvage, read_again: ReadAgain
) -> HistoryLosses:
    """Complete a database that `salvage` has filled, except for its full-text index."""
    return _Rebuild(db, salvage).run(read_again)


def rebuild_indexes(db: sqlite3.Connection) -> None:
    """Index every message again, and put those that have no vector in the embedding backlog."""
    reindex_messages(db)
    with transaction(db):
        db.execute("DELETE FROM vectors WHERE model NOT IN (SELECT id FROM models)")
        db.execute("DELETE FROM backlog")
        db.execute(
            f"""INSERT INTO backlog SELECT at, id FROM turns WHERE {IS_MESSAGE} AND id NOT IN (
                    SELECT turn FROM vectors WHERE model = (SELECT max(id) FROM models))"""
        )


class _Rebuild:
    """One run of `rebuild_history`."""

    def __init__(self, db: sqlite3.Connection, salvage: Salvage) -> None:
        self._db = db
        self._salvage = salvage
        self._losses = HistoryLosses()
        self._names: dict[int, str] = {}  # of sessions, by id
        self._seq = 0

    def run(self, read_again: ReadAgain) -> HistoryLosses:
        db = self._db
        lost_rows = self._salvage.lost_rows
        with transaction(db):
            self._restore_counters()
            for table, is_invalid in INVALID_HISTORY.items():
                if db.execute(f"DELETE FROM {table} WHERE {is_invalid}").rowcount:
                    lost_rows.setdefault(table, None)
            without_keys = self._restore_message_turns()
            self._restore_sessions()
            self._restore_texts(without_keys, read_again)
            self._drop_unreachable_rows()
            if "secrets" in lost_rows:  # the next pass learns them again, in a rescan
                db.execute("UPDATE redaction SET version = 0, rescanned_to = 0")
            if lost_rows.keys() & {"sessions", "turns", "effects"}:
                self._count_lost_turns()
                self._reset_cursors()
        self._losses.rows = {
            table: count
            for table, count in lost_rows.items()
            if table not in (*_ACCOUNTED_FOR, "sqlite_sequence")
            and not (table in ("sessions", "turns") and count)
        }
        return self._losses

    def _restore_counters(self) -> None:
        """Raise the counters above every number that was given out, in case they were lost."""
        numbered = [t for t in tables_of(self._db).values() if "seq" in (c.name for c in t.columns)]
        for table in numbered:
            highest = f"SELECT coalesce(max(seq), 0) FROM {quote_name(table.name)}"
            self._db.execute(f"UPDATE counters SET seq = ({highest}) WHERE seq < ({highest})")
        self._db.execute(
            """UPDATE counters SET
                   seq = max(seq, (SELECT coalesce(max(max(sent, sending)), 0) FROM uploads)),
                   last_turn = max(last_turn, (SELECT coalesce(max(id), 0) FROM turns),
                                   (SELECT coalesce(max(turn), 0) FROM messages))"""
        )
        self._seq = next_seq(self._db)
        [(self._losses.last_turn,)] = self._db.execute("SELECT last_turn FROM counters")

    def _restore_message_turns(self) -> list[TurnRow]:
        """Make a row for each message that lost its own, and return those. Their keys are new."""
        sql = "SELECT turn, text FROM messages WHERE turn NOT IN (SELECT id FROM turns)"
        digests = {id: digest(text) for id, text in self._db.execute(sql)}
        restored = []
        for entry in self._salvage.index_entries("messages_in_order"):
            match entry:
                case [int(session), int(position), kind, int(at), int(flags), int(id)] if (
                    id in digests
                ):
                    text_digest = digests.pop(id)
                    key = digest(f"{text_digest}/{at}/{position}")
                    turn = TurnRow(
                        id=id,
                        session=session,
                        position=position,
                        key=key,
                        ref=key & TURN_MASK,
                        kind="user" if kind == "user" else "assistant",
                        at=at,
                        flags=flags | POSITIONAL,
                        digest=text_digest,
                    )
                    self._save(turn)
                    restored.append(turn)
        return restored

    def _restore_sessions(self) -> None:
        """Make a row for each session that has turns and lost its own, from what else names it."""
        db = self._db
        self._names = dict(db.execute("SELECT id, name FROM sessions"))
        sql = f"""SELECT session, min(at), max(at), max(position), max(flags & {FORGOTTEN})
                  FROM turns WHERE session NOT IN (SELECT id FROM sessions) GROUP BY session"""
        entries = self._salvage.index_entries("sqlite_autoindex_sessions_1")
        indexed_names = {entry[-1]: entry[0] for entry in entries}  # by rowid
        taken = set(self._names.values())
        for id, first, last, position, has_forgotten in db.execute(sql).fetchall():
            name = indexed_names.get(id)
            if not isinstance(name, str) or name in taken:
                name = f"{UNKNOWN_AGENT}:{digest(f'{id}/{first}'):016x}"
            agent, _, native_id = name.partition(":")
            place = db.execute("SELECT cwd, project FROM cursors WHERE id = ?", (name,)).fetchone()
            cwd, project = place or (None, None)
            session = SessionRow(
                id=id,
                name=name,
                agent=agent,
                native_id=native_id,
                tag=session_tag(name),
                cwd=cwd,
                project=project,
                title="" if has_forgotten else None,  # as `forget` had left it
                started_at=first,
                updated_at=last,
                last_position=position,
                seq=self._seq,
            )
            db.execute(_replace("sessions", SESSION_COLUMNS), session_values(session))
            self._names[id] = name
            self._losses.descriptions.append(name)

    def _restore_texts(self, without_keys: list[TurnRow], read_again: ReadAgain) -> None:
        """Recover damaged texts from the agents' transcripts, and mark the others as lost.

        Only a text that has the digest of a stored turn is taken.
        """
        texts = all_texts(self._db)
        unreadable = {turn: text for turn, text in texts if text in (DAMAGED_TEXT, LOST_TEXT)}
        wanted = {turn.digest for turn in unreadable}
        awaiting_keys = defaultdict(list)
        for turn in sorted(without_keys, key=lambda turn: turn.position):
            awaiting_keys[self._names[turn.session], turn.digest].append(turn)
        found: dict[int, str] = {}
        branches: dict[tuple[str, int], str] = {}  # by session and key
        first_seen: dict[tuple[str, int], int | None] = {}  # by session and key
        if affected := {self._names[turn.session] for turn in [*unreadable, *without_keys]}:
            # A transcript's id need not be its session's, so only the known others are skipped.
            others = set(self._names.values()) - affected
            for name, original in read_again(lambda id: id not in others):
                # A reply that grows is stored with the time of its first part.
                original.at = first_seen.setdefault((name, original.key), original.at)
                text_digest = digest(original.text)
                if text_digest in wanted:
                    found[text_digest] = original.text
                    branches[name, original.key] = original.branch or ""
                self._restore_key(awaiting_keys.get((name, text_digest), []), original)
        self._losses.refs = [self._cite(turn) for each in awaiting_keys.values() for turn in each]
        changed = []
        for turn, text in unreadable.items():
            if turn.digest in found:
                turn.text = found[turn.digest]
                turn.branch = branches.get((self._names[turn.session], turn.key), turn.branch)
                self._losses.texts_read_again += 1
                changed.append(turn)
            elif text is DAMAGED_TEXT:
                turn.text = LOST_TEXT
                self._losses.texts.append(self._cite(turn))
                changed.append(turn)
        self._store_texts(changed)

    def _cite(self, turn: TurnRow) -> tuple[str, str]:
        """Return a turn's session and ref."""
        name = self._names[turn.session]
        return name, format_ref(session_tag(name), turn.ref)

    def _restore_key(self, candidates: list[TurnRow], original: Turn) -> None:
        """Give a message's key and ref back to the restored row that has its text and its time."""
        taken = "SELECT 1 FROM turns WHERE session = ? AND (key = ? OR ref = ?)"
        key = original.key
        ref = original.key & TURN_MASK
        for turn in candidates:
            is_same = turn.kind == original.kind and original.at in (None, turn.at)
            if is_same and not self._db.execute(taken, (turn.session, key, ref)).fetchone():
                turn.key = key
                turn.ref = ref
                if not original.positional:
                    turn.flags &= ~POSITIONAL
                self._save(turn)
                candidates.remove(turn)
                return

    def _store_texts(self, turns: list[TurnRow]) -> None:
        """Write the turns' text, and move the other turns out of any damaged block."""
        db = self._db
        others = [turn for turn in turns if turn.kind not in MESSAGE_KINDS]
        stored = db.execute("SELECT id, data FROM blocks")
        unsound = {id for id, data in stored if not blocks.is_sound(data)}
        self._pack([*others, *self._readable_in(unsound | {t.block for t in others}, others)])
        for turn in turns:
            if turn.kind in MESSAGE_KINDS:
                sql = "REPLACE INTO messages (turn, branch, text) VALUES (?, ?, ?)"
                db.execute(sql, (turn.id, turn.branch, turn.text))
                db.execute("DELETE FROM vectors WHERE turn = ?", (turn.id,))
            turn.seq = self._seq  # so that it is sent to a team server that lacks it
            self._save(turn)
            db.execute("UPDATE sessions SET seq = ? WHERE id = ?", (self._seq, turn.session))

    def _readable_in(self, block_ids: set[int], excluded: list[TurnRow]) -> list[TurnRow]:
        """Return the other turns of some blocks, with their text."""
        sql = f"{SELECT_TURNS} WHERE block != 0 AND block IN {EACH} ORDER BY block, id"
        rows = self._db.execute(sql, (json.dumps([*block_ids]),))
        known = {t.id for t in excluded}
        turns = [turn for turn in starmap(TurnRow, rows) if turn.id not in known]
        for turn, text in SqliteHistory(self._db).texts(turns):
            turn.text = text
        return turns

    def _pack(self, turns: list[TurnRow]) -> None:
        """Move turns to new blocks. Their old ones are dropped once nothing refers to them."""
        [(last_block,)] = self._db.execute("SELECT coalesce(max(id), 0) FROM blocks")
        in_order = sorted(turns, key=lambda turn: (turn.session, turn.position))
        self._db.executemany(
            "INSERT INTO blocks VALUES (?, ?, ?)", blocks.pack(in_order, last_block)
        )
        for turn in turns:
            self._save(turn)

    def _drop_unreachable_rows(self) -> None:
        """Delete what belonged to lost turns, since `forget` could not find it."""
        messages = f"SELECT id FROM turns WHERE {IS_MESSAGE}"
        self._db.execute(f"DELETE FROM messages WHERE turn NOT IN ({messages})")
        self._db.execute(f"DELETE FROM vectors WHERE turn NOT IN ({messages})")
        self._db.execute("DELETE FROM effects WHERE turn NOT IN (SELECT id FROM turns)")
        self._db.execute("DELETE FROM blocks WHERE id NOT IN (SELECT block FROM turns)")

    def _count_lost_turns(self) -> None:
        """Count, by session, the turns that an index lists and the table has lost."""
        stored = {id for (id,) in self._db.execute("SELECT id FROM turns")}
        for session, *_, id in self._salvage.index_entries("turns_in_order"):
            if isinstance(session, int) and id not in stored:
                self._losses.turns[self._names.get(session, UNKNOWN_AGENT)] += 1

    def _reset_cursors(self) -> None:
        """Reset the cursors of sessions that may lack something, so that capture fills them in.

        It spares the others, whose forgotten turns would return if their rules were lost.
        """
        db = self._db
        lost_rows = self._salvage.lost_rows
        ids = {*self._losses.turns, *self._losses.descriptions}
        if "effects" in lost_rows or lost_rows.get("turns", 0) is None:
            ids |= set(self._names.values())
        cursors = {id for (id,) in db.execute("SELECT id FROM cursors")}
        # A session may have lost its name, or be in a transcript that has another id.
        is_incomplete = not ids <= cursors or lost_rows.get("sessions", 0) is None
        if is_incomplete and "forgotten" not in lost_rows:
            ids |= cursors - set(self._names.values())
        reset = f"UPDATE cursors SET version = 0, signature = '', state = NULL WHERE id IN {EACH}"
        db.execute(reset, (json.dumps(sorted(ids)),))

    def _save(self, turn: TurnRow) -> None:
        self._db.execute(_replace("turns", TURN_COLUMNS), turn_values(turn))


def _replace(table: str, columns: tuple[str, ...]) -> str:
    return f"REPLACE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
