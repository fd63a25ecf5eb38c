"""Stores batches of turns: loads the rows that they touch, plans in memory, and writes in bulk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from anyio import to_thread

from pipeline.clock import now
from pipeline.concurrency import task_group
from pipeline.kinds import MESSAGE_KINDS
from pipeline.model import Batch, Inherit, Session, Turn
from pipeline.refs import session_tag
from pipeline.text import digest
from sinks import blocks
from sinks.rows import (
    ABANDONED,
    EACH,
    EFFECT_COLUMNS,
    FORGOTTEN,
    MAX_TARGET,
    POSITIONAL,
    SELECT_FORGOTTEN,
    SELECT_SESSIONS,
    SELECT_TURNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    ForgetRule,
    ForgetRules,
    SessionRow,
    TurnRow,
    hashed_project,
    original_of,
    session_values,
    turn_values,
)
from sinks.sqlite import fulltext, namesakes, reparse, set_aside
from sinks.sqlite.connection import Connection
from sinks.sqlite.lookup import turns_with
from sinks.sqlite.removal import embedded, memory_calls, subagent_copies
from sinks.sqlite.removal.apply_log import catch_up, correct_ends
from sinks.sqlite.removal.removal_log import RemovalLog
from sinks.sqlite.timeline import Timeline
from sinks.sqlite.tool_index import SqliteToolIndex, index_new_turns
from sinks.tools.uses import EffectsByCall, StoredEffect

# As `ForgetRule.is_whole_session`. A forgotten project leaves too many of these to load each time.
_IS_WHOLE_SESSION = (
    "key IS NULL AND session NOTNULL AND coalesce(project, digest, since, until) IS NULL"
)


class Commit:
    """One write of batches to history. Use it once, inside a transaction."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self.removal_log = RemovalLog(db.path.parent)
        self.seq = self.last_turn = self.last_session = self.last_block = 0
        # Whether stored text was replaced and not just extended. A turn that grows is redacted
        # again, so its earlier text may hold the start of a secret.
        self.withdraws_text = False

    async def store(self, batches: Sequence[Batch]) -> int:
        """Write the batches, and return the number of turns added."""
        await self._apply_removal_log(batches)
        for batch in batches:
            embedded.restore_origins(batch)
        [(self.seq, self.last_turn, self.last_session, self.last_block)] = await self.db.query(
            """SELECT seq + 1, last_turn, (SELECT coalesce(max(id), 0) FROM sessions),
                   (SELECT coalesce(max(id), 0) FROM blocks) FROM counters"""
        )
        by_session = await self._without_forgotten_sessions(_by_session(batches))
        forgotten = await self._forgotten_turns(batches)
        rows = await self.db.query(f"{SELECT_SESSIONS} WHERE name IN {EACH}", list(by_session))
        before = {SessionRow(*row).name: row for row in rows}
        timelines = []
        for name, session_batches in by_session.items():
            described = session_batches[0].session
            session = SessionRow(*before[name]) if name in before else self._new_session(described)
            stored = await self._stored_turns(session, session_batches)
            timeline = Timeline(session, stored, forgotten)
            for batch in session_batches:
                timeline.apply(batch, now())
            if forgotten and any(turn.flags & FORGOTTEN for turn in timeline.added):
                session.title = ""  # as `forget` would have left it
            is_session_changed = session_values(session) != before.get(name)
            if timeline.changed or timeline.flagged or timeline.effects or is_session_changed:
                timelines.append(timeline)
        await self._write(timelines)
        await self._learn_aliases(batch.session for batch in batches)
        await self.db.query("UPDATE counters SET seq = ?, last_turn = ?", self.seq, self.last_turn)
        if added := [turn for timeline in timelines for turn in timeline.added]:
            effects = _effects_of_added(timelines)
            await self.db.call(partial(index_new_turns, added=added, effects=effects))
        if fully_read := [batch.session.id for batch in batches if batch.final and batch.changes]:
            await self.db.call(partial(set_aside.merge, names=fully_read))
        return sum(not turn.flags & FORGOTTEN for turn in added)

    async def _apply_removal_log(self, batches: Sequence[Batch]) -> None:
        """Apply what the removal log has that this database lacks.

        The database may be new or restored, or a `forget` may be under way.
        """
        if self.removal_log.size():
            await self.db.call(partial(catch_up, log=self.removal_log))
        [(end,)] = await self.db.query("SELECT max(until) FROM forgotten WHERE key IS NULL")
        present = now()
        if end and any((turn.at or present) < end for batch in batches for turn in batch.turns):
            await self.db.call(partial(correct_ends, log=self.removal_log, now=present))

    async def _without_forgotten_sessions(
        self, by_session: dict[str, list[Batch]]
    ) -> dict[str, list[Batch]]:
        """Drop the batches of forgotten sessions, and forget any sub-agents that those start."""
        described = (batch.session for batches in by_session.values() for batch in batches)
        names = [f"{each.agent}:{each.parent}" for each in described if each.parent]
        names += [*by_session, *map(original_of, by_session)]
        sql = f"SELECT session FROM forgotten WHERE {_IS_WHOLE_SESSION} AND session IN {EACH}"
        forgotten = {name for (name,) in await self.db.query(sql, names)}
        forgotten.update([name for name in by_session if original_of(name) in forgotten])
        for name, batches in by_session.items():
            subagents = (batch.session for batch in batches if batch.session.relation == "subagent")
            parents = (f"{subagent.agent}:{subagent.parent}" for subagent in subagents)
            if name not in forgotten and not forgotten.isdisjoint(parents):
                forgotten.add(name)
                sql = "INSERT INTO forgotten (session, seq) VALUES (?, ?)"
                await self.db.query(sql, name, self.seq)
        return {name: batches for name, batches in by_session.items() if name not in forgotten}

    async def _forgotten_turns(self, batches: Sequence[Batch]) -> ForgetRules:
        """Return the rules that may forget single turns of these batches."""
        rules = list(self._calls_of_forgotten_memories(batches))
        if await self.db.query("SELECT 1 FROM forgotten LIMIT 1"):
            keys = [turn.key for batch in batches for turn in batch.turns]
            sql = f"""{SELECT_FORGOTTEN} WHERE key IS NULL AND NOT ({_IS_WHOLE_SESSION})
                      UNION ALL {SELECT_FORGOTTEN} WHERE key IN {EACH}"""
            rules += map(ForgetRule._make, await self.db.query(sql, keys))
            if subagents := [batch for batch in batches if batch.session.host]:
                rules += await self.db.call(partial(namesakes.inherited_rules, batches=subagents))
            rules += await self.db.call(
                partial(subagent_copies.rules_for_arriving, batches=batches)
            )
        return ForgetRules(rule for rule in rules if not rule.is_whole_session)

    def _calls_of_forgotten_memories(self, batches: Sequence[Batch]) -> Iterator[ForgetRule]:
        """Yield a rule for each arriving call that wrote a memory which has been forgotten."""
        if not self.removal_log.size():
            return
        writes = [
            (batch.session.project, turn, write)
            for batch in batches
            for turn in batch.turns
            if (write := memory_calls.write_in(turn.kind, turn.text))
        ]
        if not writes:
            return
        records, _ = self.removal_log.read()
        memories = [memory for record in records for memory in record.memories]
        for project, turn, write in writes:
            if any(memory_calls.wrote(write, m, project, turn.at or now()) for m in memories):
                yield ForgetRule(key=turn.key, digest=digest(turn.text))

    def _new_session(self, described: Session) -> SessionRow:
        self.last_session += 1
        tag = session_tag(described.id)
        return SessionRow(
            id=self.last_session,
            name=described.id,
            agent=described.agent,
            native_id=described.native_id,
            tag=tag,
        )

    async def _stored_turns(self, session: SessionRow, batches: list[Batch]) -> list[TurnRow]:
        """Load the stored turns that a `Timeline` needs in order to apply these batches."""
        is_reparsed = any(batch.reparsed for batch in batches)
        has_work = is_reparsed or any(batch.changes or batch.restart for batch in batches)
        if not (session.last_position and has_work):
            return []
        turns = [turn for batch in batches for turn in batch.turns]
        keys = [c.key for batch in batches for c in batch.changes if not isinstance(c, Inherit)]
        keys += [turn.origin for turn in turns if turn.origin is not None]
        refs = [turn.ref for turn in turns if turn.ref is not None]
        stored = await turns_with(self.db, session, keys, refs)
        first, last = session.aligned_to + 1, session.aligning_until
        if any(batch.restart for batch in batches):
            first, last = 1, session.last_position
        # Loading all the unmatched turns for each batch would make a long session's cost quadratic.
        is_final = any(batch.final for batch in batches)
        if any(turn.origin is not None and turn.ref is not None for turn in turns):
            first, last = 1, session.last_position
        elif first <= last and not is_final:
            if all(b.reparsed for b in batches) and not any(b.restart for b in batches[1:]):
                stored += await self._last_unmatched(session, last, stored)
                last = await self._reach_of_reparse(session, first, last, turns, stored)
            elif not is_reparsed and _are_found_by_key(turns, stored):
                last = 0
        if first <= last:
            sql = f"{SELECT_TURNS} WHERE session = ? AND position BETWEEN ? AND ?"
            loaded = {turn.id for turn in stored}
            unmatched = await self.db.query(sql, session.id, first, last)
            stored += [TurnRow(id, *rest) for id, *rest in unmatched if id not in loaded]
        if not stored:
            return []
        stored.sort(key=attrgetter("position"))
        arriving: dict[int | None, set[int]] = defaultdict(set)
        for turn in turns:
            text_digest = digest(turn.text)
            arriving[turn.key].add(text_digest)
            arriving[turn.ref].add(text_digest)
        differing = [t for t in stored if (arriving[t.key] | arriving[t.ref]) - {t.digest}]
        await self._load_texts(differing)
        return stored

    async def _last_unmatched(
        self, session: SessionRow, last: int, loaded: list[TurnRow]
    ) -> list[TurnRow]:
        """Return the last turn up to a position, unless it is loaded already."""
        sql = f"{SELECT_TURNS} WHERE session = ? AND position <= ? ORDER BY position DESC LIMIT 1"
        ids = {turn.id for turn in loaded}
        rows = await self.db.query(sql, session.id, last)
        return [TurnRow(id, *rest) for id, *rest in rows if id not in ids]

    async def _reach_of_reparse(
        self, session: SessionRow, first: int, last: int, turns: list[Turn], loaded: list[TurnRow]
    ) -> int:
        """Return the position up to which reparsed turns need the unmatched ones."""
        sql = "SELECT min(position) FROM turns WHERE session = ? AND position >= ?"
        [(start,)] = await self.db.query(sql, session.id, first)
        unmatched = [turn for turn in loaded if first <= turn.position <= last]
        if not unmatched:
            return last
        return min(last, reparse.reach(turns, unmatched, start, room=start - first))

    async def _load_texts(self, turns: list[TurnRow]) -> None:
        by_block = defaultdict(list)
        for turn in turns:
            by_block[turn.block].append(turn)
        if messages := {turn.id: turn for turn in by_block.pop(0, [])}:
            sql = f"SELECT turn, text FROM messages WHERE turn IN {EACH}"
            for id, text in await self.db.query(sql, list(messages)):
                messages[id].text = text
        for block, block_turns in by_block.items():
            [(data,)] = await self.db.query("SELECT data FROM blocks WHERE id = ?", block)
            unpacked = blocks.unpack(data)
            for turn in block_turns:
                turn.text = blocks.text_of(turn, unpacked)

    async def _write(self, timelines: list[Timeline]) -> None:
        """Write everything that the timelines have added or changed."""
        turns: list[TurnRow] = []
        with_new_text: list[TurnRow] = []
        for timeline in timelines:
            timeline.session.seq = self.seq
            for turn in timeline.added:
                self.last_turn = turn.id = self.last_turn + 1
            turns += [*timeline.changed, *timeline.added]
            with_new_text += [*timeline.replaced, *timeline.added]
            await self._remove_old_texts(timeline)
            await self._flag(timeline)
        for turn in turns:
            turn.seq = self.seq
        kept = [turn for turn in with_new_text if not turn.flags & FORGOTTEN]
        others = [turn for turn in kept if turn.kind not in MESSAGE_KINDS]
        async with task_group() as tasks:  # each releases the GIL
            tasks.start_soon(self._index, [turn for turn in kept if turn.kind in MESSAGE_KINDS])
            packed = await to_thread.run_sync(blocks.pack, others, self.last_block)
        await self.db.insert("INSERT INTO blocks", ("id", "session", "data"), packed)
        await self.db.insert("REPLACE INTO turns", TURN_COLUMNS, list(map(turn_values, turns)))
        effects = [
            (call.id, each.action, each.target[:MAX_TARGET], each.failed, each.project, self.seq)
            for timeline in timelines
            for call, each in timeline.effects
        ]
        await self.db.insert("REPLACE INTO effects", EFFECT_COLUMNS, effects)
        if self.withdraws_text:
            await self.db.call(fulltext.optimize)
        sessions = [session_values(timeline.session) for timeline in timelines]
        await self.db.insert("REPLACE INTO sessions", SESSION_COLUMNS, sessions)

    async def _flag(self, timeline: Timeline) -> None:
        """Flag the ranges of turns that a timeline has rewound or found to be inherited."""
        # Runs before the changed turns are written, so that their own flags win.
        for flag, first, last in timeline.flagged:
            await self.db.query(
                """UPDATE turns SET flags = flags | ?1, seq = ?2
                   WHERE session = ?3 AND position BETWEEN ?4 AND ?5 AND NOT flags & ?1""",
                flag,
                self.seq,
                timeline.session.id,
                first,
                last,
            )

    async def _index(self, messages: list[TurnRow]) -> None:
        """Store the messages' text, index it, and add them to the embedding backlog."""
        texts = [(turn.id, turn.branch, turn.text) for turn in messages]
        backlog = [(turn.at, turn.id) for turn in messages]
        await self.db.insert("REPLACE INTO messages", ("turn", "branch", "text"), texts)
        await fulltext.add_async(self.db, messages)
        await self.db.insert("REPLACE INTO backlog", ("at", "turn"), backlog)

    async def _remove_old_texts(self, timeline: Timeline) -> None:
        """Remove replaced texts from the index and the blocks, with their vectors and effects."""
        by_block = defaultdict(list)
        if others := [t for t, old in timeline.old_kinds.items() if {old, t.kind} - MESSAGE_KINDS]:
            await self.db.call(lambda db: SqliteToolIndex(db).mark_changed(others))
        for turn, old_text in timeline.replaced.items():
            is_unwrapped = turn in timeline.reworded and turn.text in old_text
            self.withdraws_text |= not (is_unwrapped or turn.text.startswith(old_text))
            if timeline.old_kinds[turn] in MESSAGE_KINDS:
                await self.db.call(partial(fulltext.remove, turn_id=turn.id, text=old_text))
                await self.db.query("DELETE FROM vectors WHERE turn = ?", turn.id)
                if turn.kind not in MESSAGE_KINDS:
                    await self.db.query("DELETE FROM messages WHERE turn = ?", turn.id)
                    sql = "DELETE FROM backlog WHERE at = ? AND turn = ?"
                    await self.db.query(sql, turn.at, turn.id)
                continue
            await self.db.query("DELETE FROM effects WHERE turn = ?", turn.id)
            by_block[turn.block].append(turn)
        for block, turns in by_block.items():
            [(data,)] = await self.db.query("SELECT data FROM blocks WHERE id = ?", block)
            sql = "UPDATE blocks SET data = ? WHERE id = ?"
            await self.db.query(sql, blocks.erase(turns, data), block)
            for turn in turns:
                turn.block = turn.start = turn.size = 0

    async def _learn_aliases(self, sessions: Iterable[Session]) -> None:
        """Record directories' projects, and rename any project that was known by its directory."""
        learned = {d: s.project for s in sessions for d in s.aliases}
        if not learned:
            return
        # One scan finds the few that have been a project, where each session may bring a new one.
        tables = ("sessions", "forgotten", "aliases")
        sql = " UNION ".join(f"SELECT project FROM {t} WHERE project IN {EACH}" for t in tables)
        names = [*learned, *map(hashed_project, learned)]
        projects = {name for (name,) in await self.db.query(sql, names, names, names)}
        projects.update(filter(None, learned.values()))
        for directory, project in learned.items():
            await self.db.query("REPLACE INTO aliases VALUES (?, ?)", directory, project)
            if projects.isdisjoint([directory, hashed_project(directory)]):
                continue
            for table in ("sessions", "forgotten"):
                sql = f"UPDATE {table} SET project = ?, seq = ? WHERE project = ?"
                await self.db.query(sql, project, self.seq, directory)
            sql = "UPDATE forgotten SET project = ? WHERE project = ?"
            await self.db.query(sql, hashed_project(project), hashed_project(directory))
            sql = "UPDATE aliases SET project = ? WHERE project = ?"
            await self.db.query(sql, project, directory)


def _effects_of_added(timelines: list[Timeline]) -> EffectsByCall:
    """Return the effects of the new calls, unless they have several, which may replace others."""
    effects: dict[int, list[StoredEffect]] = {
        turn.id: [] for each in timelines for turn in each.added if turn.kind == "tool_call"
    }
    for timeline in timelines:
        for call, effect in timeline.effects:
            if effects.pop(call.id, None) == []:
                effects[call.id] = [(effect.action, effect.target[:MAX_TARGET], effect.failed)]
    return effects


def _are_found_by_key(arriving: list[Turn], stored: list[TurnRow]) -> bool:
    """Return whether each arriving turn is certainly the stored one that has its key."""
    by_key = {turn.key: turn for turn in stored}
    for turn in arriving:
        known = by_key.get(turn.key)
        if known is None or known.kind != turn.kind:
            return False
        is_positional = turn.positional or known.flags & POSITIONAL
        if is_positional and known.digest != digest(turn.text):
            return False
        if is_positional and known.flags & ABANDONED and known.at != turn.at:
            return False
    return True


def _by_session(batches: Sequence[Batch]) -> dict[str, list[Batch]]:
    """Group batches by session name, adding an empty batch for each sub-agent that they name."""
    grouped = defaultdict(list)
    for batch in batches:
        described = batch.session
        grouped[described.id].append(batch)
        for native_id in described.subagents:
            child = Session(
                described.agent, native_id, parent=described.native_id, relation="subagent"
            )
            grouped[child.id].append(Batch(child))
    return grouped
