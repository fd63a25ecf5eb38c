"""Calls that offer a batch and fetch a page, until this machine and one space are in step.

A page and the cursor after it are stored together, and a batch counts as sent only then. So an
interruption at any point leaves at most a call to repeat.
"""

import logging
import time
from functools import cached_property

import orjson
import zstandard

from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.client import settings
from agent_memory.team.client.http import (
    WRITE_SECONDS,
    TeamClient,
    UnavailableError,
    may_be_fault_of_request,
)
from agent_memory.team.client.knowledge import conflicts, push, removal, state
from agent_memory.team.client.knowledge.boundary import Boundary
from agent_memory.team.client.knowledge.pull import Receiver, without_name
from agent_memory.team.client.knowledge.push import Batch
from agent_memory.team.client.knowledge.state import Cursor, Entry
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.seals import active_shares
from agent_memory.team.protocol import MAX_KNOWLEDGE_ITEMS, Json, Scope
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

_PATIENT_SECONDS = 3 * WRITE_SECONDS
_SHORTEST_CALL_SECONDS = 0.5  # with less time, a sound server would be taken for a slow one

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, store: StoreContext, team: TeamClient, scope: Scope) -> None:
        self._store, self._db, self._team, self._scope = store, store.knowledge, team, scope
        self._boundary = Boundary(store, team.settings, scope)
        self._tried: set[tuple[str, int]] = set()
        self._size = MAX_KNOWLEDGE_ITEMS
        self._member = ""  # who joined, if the settings say
        self._is_a_guest = False  # the environment gives another member's key
        self.sent = Counts()
        self.refusals: list[str] = []

    def run(self, deadline: float | None = None) -> bool:
        """Returns whether it came to the end before the deadline, on the monotonic clock."""
        self._try_waiting()
        cursor, batch = self._next()
        while True:
            seconds = deadline - time.monotonic() if deadline else _PATIENT_SECONDS
            if seconds < _SHORTEST_CALL_SECONDS:
                return False
            has_more = self._round(cursor, batch, seconds)
            cursor, batch = self._next(is_behind=has_more)
            if not (has_more or batch.entries or batch.retractions):
                return True

    def fetch(self) -> None:
        """To the end, and offering nothing."""
        while self._round(*self._next(is_behind=True), _PATIENT_SECONDS):
            pass

    def _try_waiting(self) -> None:
        """What was in the way of the server's copies may have been moved, deleted or unpinned."""
        with self._db.reading() as sql:
            if not sql.rows("SELECT 1 FROM memory_conflicts LIMIT 1"):
                return
        with self._db.writing() as sql:
            self._retry(sql, Receiver(sql, self._scope, self._boundary))

    def _next(self, is_behind: bool = False) -> tuple[Cursor, Batch]:
        # No lock is held, so another process may have unshared a project, or left.
        if (
            not (current := settings.load(self._store.home))
            or current.url != self._team.settings.url
        ):
            raise UserError(f"This machine has left {self._team.settings.url}.")
        shares, self._member = active_shares(self._store, current), current.member
        with self._db.reading() as sql:
            cursor = state.cursor(sql, self._scope)
        if is_behind or self._is_a_guest:
            return cursor, Batch()
        projects = [
            s.project for s in shares if s.scope == self._scope and s.project in cursor.shared
        ]
        push.enlist(self._db, self._scope, projects)
        with self._db.reading() as sql:
            waiting = push.unsent(sql, self._scope, projects)
            if waiting := [each for each in waiting if (each.id, each.unsent) not in self._tried]:
                return cursor, push.next_batch(sql, waiting[: self._size], self._boundary)
            # Last, so that what replaces them is there by then.
            return cursor, push.retractions(sql, self._scope, MAX_KNOWLEDGE_ITEMS)

    def _round(self, cursor: Cursor, batch: Batch, seconds: float) -> bool:
        """Returns whether there is more to fetch."""
        request = {"scope": self._scope, "after": cursor.seq, "mark": cursor.mark}
        packed = zstandard.compress(orjson.dumps(request | {"as": self._member} | batch.offer))
        try:
            reply = self._team.ask("knowledge", packed, seconds)
        except UserError as error:
            if error.code == "memory_conflict":
                reply = error.details
            elif batch.entries and (error.code == "not_shared" or may_be_fault_of_request(error)):
                self._narrow(batch, error)
                return True
            else:
                raise
        self._member = self._member or reply["member"]
        if self._member != reply["member"]:  # the server has taken nothing
            self._is_a_guest, batch = True, Batch()
            if self._scope == "private":
                return False
        after = cursor._replace(
            seq=reply["after"], mark=reply["mark"], shared=tuple(reply["shared"])
        )
        if after == cursor and not (batch.entries or batch.retractions):
            return False
        with self._db.writing() as sql:
            if (stored := state.cursor(sql, self._scope))[:2] != cursor[:2]:
                return True  # another process was quicker, and may have had a later page
            self._settle(sql, batch, reply)
            has_erased = self._receive(sql, batch, reply)
            state.save_cursor(
                sql, self._scope, after._replace(needs_scrub=stored.needs_scrub | has_erased)
            )
        return bool(reply["more"])

    def _narrow(self, batch: Batch, error: UserError) -> None:
        """Until the one thing that the server refuses is found. That waits for its next change."""
        self._size = len(batch.entries) // 2 or MAX_KNOWLEDGE_ITEMS
        if len(batch.entries) == 1:
            self.refusals.append(f"The team server does not take {batch.entries[0].id}. {error}")
            log.warning("%s", self.refusals[-1])
            self._tried.add((batch.entries[0].id, batch.entries[0].unsent))
            if not isinstance(error, UnavailableError):  # which an upgrade may mend
                with self._db.writing() as sql:
                    state.settle(sql, batch.entries[0])

    def _settle(self, sql: Sql, batch: Batch, reply: Json) -> None:
        if reply["restarted"]:
            update = "UPDATE team_copies SET confirmed = 0, unsent = unsent + 1 WHERE scope = ?"
            sql.run(update, self._scope)
            self._tried.clear()
            return
        offered = {each["id"]: "memory" for each in batch.memories}
        offered |= {each["id"]: "anchor" for each in batch.anchors}
        for entry in batch.entries:
            if entry.id in reply["stale"]:  # it is offered again, once the edit has been fetched
                continue
            if entry.removal:
                state.drop(sql, entry.id)
            elif entry.project not in reply["shared"] or self._is_blocked(entry, reply):
                self._tried.add((entry.id, entry.unsent))
            else:
                state.settle(sql, entry)
                if entry.id in offered and entry.id not in reply["conflicts"]:
                    self.sent[offered[entry.id]] += 1
        for each in batch.retractions:
            sql.run("DELETE FROM memory_stamps WHERE memory = ? AND stamp = ?", *each.values())

    def _is_blocked(self, entry: Entry, reply: Json) -> bool:
        """By another memory at its path, which may move."""
        return bool(reply["conflicts"].get(entry.id, entry.id) != entry.id)

    def _receive(self, sql: Sql, batch: Batch, reply: Json) -> bool:
        """Returns whether text was erased."""
        receiver, me = Receiver(sql, self._scope, self._boundary), self._member
        offered = {each["id"] for each in batch.anchors}
        for each in reply["gone"]:
            receiver.gone(each["id"], each["how"], each["member"] == me, each["retracted"])
        for sent in reply["memories"] + reply["anchors"]:
            record = without_name(sent, me)
            try:
                if self._scope == "team" and not record["project"]:
                    raise BadRecordError("what applies everywhere is never a team's")
                if "versions" in record:
                    receiver.memory(memory_copy.MemoryCopy.parse(record, self._redactor))
                else:
                    anchor = anchor_copies.AnchorCopy.parse(record, self._redactor)
                    receiver.anchor(anchor, anchor.anchor.id in offered)
            except BadRecordError as error:
                log.warning("Something from the team server is left out: %s.", error)
        if not reply["more"]:
            removal.drop_unconfirmed(sql, self._scope)
        self._retry(sql, receiver)
        return receiver.has_erased

    def _retry(self, sql: Sql, receiver: Receiver) -> None:
        for copy in conflicts.waiting(sql):
            entry = state.entry(sql, copy.memory.id)
            if not entry:
                receiver.withdrawn(copy)
            elif entry.scope == self._scope and entry.confirmed:
                receiver.memory(copy)
        conflicts.mark(sql)

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._store.config.privacy.patterns)
