"""The loop that pushes batches and pulls pages until this machine and one space agree.

A page and the cursor after it are stored together, and a batch counts as sent only then. So an
interruption at any point leaves at most one call to repeat.
"""

import logging
import time
from functools import cached_property

import orjson
import zstandard

from agent_memory.core.errors import UserError
from agent_memory.memory import waiting
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy, memory_copy
from agent_memory.team.client import settings
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import (
    WRITE_SECONDS,
    TeamClient,
    UnavailableError,
    may_be_fault_of_request,
)
from agent_memory.team.client.knowledge import conflicts, push, removal, state
from agent_memory.team.client.knowledge.pull import Receiver, without_name
from agent_memory.team.client.knowledge.push import Batch
from agent_memory.team.client.knowledge.reference_filter import ReferenceFilter
from agent_memory.team.client.knowledge.state import CopyState, Cursor
from agent_memory.team.client.seals import active_shares
from agent_memory.team.protocol import MAX_KNOWLEDGE_ITEMS, Json, Scope
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

_CALL_SECONDS = 3 * WRITE_SECONDS
_SHORTEST_CALL_SECONDS = 0.5  # with less, a healthy server would be taken for a slow one

log = logging.getLogger(__name__)


class KnowledgeExchange:
    """One run of replication of memories and anchors with one space."""

    def __init__(self, store: StoreContext, team: TeamClient, scope: Scope) -> None:
        self._store = store
        self._db = store.knowledge
        self._team = team
        self._scope = scope
        self._filter = ReferenceFilter(store, team.settings, scope)
        self._tried: set[tuple[str, int]] = set()  # ids and changes not to offer again in this run
        self._batch_size = MAX_KNOWLEDGE_ITEMS
        self._member = ""  # the member who joined, if the settings name them
        self._has_other_key = False  # the environment gives another member's key
        self.sent = Counts()
        self.refusals: list[str] = []  # a sentence for each thing that the server refused

    def run(self, deadline: float | None = None) -> bool:
        """Push and pull, and return whether that finished before a monotonic `deadline`."""
        self._retry_conflicts()
        cursor, batch = self._next_request()
        while True:
            seconds = deadline - time.monotonic() if deadline else _CALL_SECONDS
            if seconds < _SHORTEST_CALL_SECONDS:
                return False
            has_more = self._call(cursor, batch, seconds)
            cursor, batch = self._next_request(is_behind=has_more)
            if not (has_more or batch.entries or batch.retractions):
                return True

    def fetch(self) -> None:
        """Pull every page, and push nothing."""
        has_more = True
        while has_more:
            cursor, batch = self._next_request(is_behind=True)
            has_more = self._call(cursor, batch, _CALL_SECONDS)

    def _retry_conflicts(self) -> None:
        """Apply waiting copies again: their rivals may have been moved, deleted or unpinned."""
        with self._db.reading() as sql:
            if not waiting.exists(sql):
                return
        with self._db.writing() as sql:
            self._apply_waiting(sql, Receiver(sql, self._scope, self._filter))

    def _next_request(self, is_behind: bool = False) -> tuple[Cursor, Batch]:
        """Return the cursor and the batch for the next call. Pulling comes before pushing."""
        # No lock is held, so another process may have unshared a project, or left.
        current = settings.load(self._store.home)
        if not current or current.url != self._team.settings.url:
            raise UserError(f"This machine has left {self._team.settings.url}.")
        shares = active_shares(self._store, current)
        self._member = current.member
        with self._db.reading() as sql:
            cursor = state.cursor(sql, self._scope)
        if is_behind or self._has_other_key:
            return cursor, Batch()
        projects = [
            s.project for s in shares if s.scope == self._scope and s.project in cursor.shared
        ]
        push.track_new(self._db, self._scope, projects)
        with self._db.reading() as sql:
            unsent = push.unsent(sql, self._scope, projects)
            untried = [each for each in unsent if (each.id, each.unsent) not in self._tried]
            if untried:
                return cursor, push.next_batch(sql, untried[: self._batch_size], self._filter)
            # Retractions go last, so that the versions that replace them are there by then.
            return cursor, push.retractions(sql, self._scope, MAX_KNOWLEDGE_ITEMS)

    def _call(self, cursor: Cursor, batch: Batch, seconds: float) -> bool:
        """Send one batch and store one page. Return whether there is more to pull."""
        request = {"scope": self._scope, "after": cursor.seq, "mark": cursor.mark}
        packed = zstandard.compress(orjson.dumps(request | {"as": self._member} | batch.offer))
        try:
            reply = self._team.ask("knowledge", packed, seconds)
        except UserError as error:
            if error.code == "memory_conflict":
                reply = error.details
            elif batch.entries and (error.code == "not_shared" or may_be_fault_of_request(error)):
                self._isolate_refusal(batch, error)
                return True
            else:
                raise
        self._member = self._member or reply["member"]
        if self._member != reply["member"]:  # the server has taken nothing
            self._has_other_key = True
            batch = Batch()
            if self._scope == "private":
                return False
        after = cursor._replace(
            seq=reply["after"], mark=reply["mark"], shared=tuple(reply["shared"])
        )
        if after == cursor and not (batch.entries or batch.retractions):
            return False
        with self._db.writing() as sql:
            stored = state.cursor(sql, self._scope)
            if stored.seq != cursor.seq or stored.mark != cursor.mark:
                return True  # another process was quicker, and may have had a later page
            self._record_sent(sql, batch, reply)
            has_erased = self._receive(sql, batch, reply)
            state.save_cursor(
                sql, self._scope, after._replace(needs_scrub=stored.needs_scrub | has_erased)
            )
        return bool(reply["more"])

    def _isolate_refusal(self, batch: Batch, error: UserError) -> None:
        """Halve the batch size, until the one thing that the server refuses is found.

        That thing is then not sent until it changes again.
        """
        self._batch_size = len(batch.entries) // 2 or MAX_KNOWLEDGE_ITEMS
        if len(batch.entries) == 1:
            [entry] = batch.entries
            self.refusals.append(f"The team server does not take {entry.id}. {error}")
            log.warning("%s", self.refusals[-1])
            self._tried.add((entry.id, entry.unsent))
            if not isinstance(error, UnavailableError):  # which an upgrade of the server may fix
                with self._db.writing() as sql:
                    state.mark_sent(sql, entry)

    def _record_sent(self, sql: Sql, batch: Batch, reply: Json) -> None:
        """Update the state of each thing in a batch from the server's reply."""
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
                state.mark_sent(sql, entry)
                if entry.id in offered and entry.id not in reply["conflicts"]:
                    self.sent[offered[entry.id]] += 1
        for each in batch.retractions:
            delete = "DELETE FROM memory_stamps WHERE memory = ? AND stamp = ?"
            sql.run(delete, each["id"], each["stamp"])

    def _is_blocked(self, entry: CopyState, reply: Json) -> bool:
        """Return whether another memory has its path on the server. That one may yet move."""
        return bool(reply["conflicts"].get(entry.id, entry.id) != entry.id)

    def _receive(self, sql: Sql, batch: Batch, reply: Json) -> bool:
        """Apply a page, and return whether any text was erased."""
        receiver = Receiver(sql, self._scope, self._filter)
        me = self._member
        offered = {each["id"] for each in batch.anchors}
        for each in reply["gone"]:
            receiver.apply_removal(each["id"], each["how"], each["member"] == me, each["retracted"])
        for sent in reply["memories"] + reply["anchors"]:
            record = without_name(sent, me)
            try:
                if self._scope == "team" and not record["project"]:
                    raise BadRecordError("what applies everywhere is never a team's")
                if "versions" in record:
                    receiver.apply_memory(memory_copy.MemoryCopy.parse(record, self._redactor))
                else:
                    anchor = anchor_copy.AnchorCopy.parse(record, self._redactor)
                    receiver.apply_anchor(anchor, anchor.anchor.id in offered)
            except BadRecordError as error:
                log.warning("Something from the team server is left out: %s.", error)
        if not reply["more"]:
            removal.drop_unconfirmed(sql, self._scope)
        self._apply_waiting(sql, receiver)
        return receiver.has_erased

    def _apply_waiting(self, sql: Sql, receiver: Receiver) -> None:
        """Try again to store each of this space's copies that waits in a conflict."""
        for copy in conflicts.waiting_copies(sql):
            entry = state.get(sql, copy.memory.id)
            if not entry:
                receiver.apply_withdrawn(copy)
            elif entry.scope == self._scope and entry.confirmed:
                receiver.apply_memory(copy)
        waiting.update_conflict_flags(sql)

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._store.config.privacy.patterns)
