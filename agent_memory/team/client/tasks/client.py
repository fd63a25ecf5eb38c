"""`TaskClient`, which pushes tasks and removals to the team server, and pulls its changes."""

import json
import time

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import placeholders
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.seals import active_shares
from agent_memory.team.client.settings import Share
from agent_memory.team.client.tasks import copies
from agent_memory.team.client.tasks.copies import OUTBOUND, FeedPosition
from agent_memory.team.protocol import MAX_TASK_BYTES, SCOPES, Json
from agent_memory.work import tables
from agent_memory.work.identity import identity, login, member_identity

_BATCH_TASKS = 50
_BATCH_BYTES = 1 << 20
_BATCH_IDS = 500
_BATCH_TEXTS = 50


class TaskClient:
    """Makes requests about tasks. Each reply also brings this machine's copies up to date.

    Each request may take `seconds`. With `has_deadline`, no further batch or page is begun once
    that long has passed in all.
    """

    def __init__(
        self, store: StoreContext, team: TeamClient, seconds: float, has_deadline: bool = False
    ) -> None:
        self._store = store
        self._db = store.knowledge
        self._team = team
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds if has_deadline else float("inf")
        self._is_current = False  # whether the copies were complete as of the last reply
        self._offered: set[str] = set()  # the ids of the tasks that were sent, taken or not
        self.clock_offset = 0  # how far the server's clock is ahead, in milliseconds
        self.handed_over = 0  # how many tasks the server took
        self.refusals: dict[str, str] = {}  # why it did not take the others, by id

    @property
    def member(self) -> str:
        """The member's name, as the server last gave it."""
        with self._db.reading() as sql:
            return FeedPosition.load(sql).member or self._team.settings.member

    def with_label(self, caller: Caller) -> Caller:
        """Return the caller with its identity as the label that the server is told."""
        return caller._replace(identity=self._label(identity(self._store.config, caller.identity)))

    def server_names(self) -> copies.Renaming:
        """Return a function from an identity on this machine to the same one on the server."""
        member = self.member
        return lambda name: member_identity(member, self._label(name))

    def local_names(self) -> copies.Renaming:
        """Return a function from an identity on the server to the same one on this machine."""
        to_server = self.server_names()
        person = member_identity(self.member)
        local = {person: login()}
        for name in (login(), identity(self._store.config)):
            local[to_server(name)] = name
        return lambda name: local.get(name) or name.removeprefix(f"{person}/")

    def mark_outbound(self) -> None:
        """Make the local tasks of shared projects read-only, to be sent. This needs no server."""
        shares = active_shares(self._store, self._team.settings)
        with self._db.reading() as sql:
            if not any(copies.local_tasks(sql, share) for share in shares):
                return
        to_server = self.server_names()
        with self._db.writing() as sql:
            # `forget` must know which events are the member's own, even before any reply.
            FeedPosition.load(sql)._replace(member=self.member).save(sql)
            for share in shares:
                for task in copies.local_tasks(sql, share):
                    copies.mark_outbound(sql, task, share, to_server)

    def push(self) -> None:
        """Send what the server has yet to hear: removals first, and then the outbound tasks."""
        self.push_removals()
        for share in active_shares(self._store, self._team.settings):
            while self._push_tasks(share):
                self._check_deadline()

    def push_removals(self) -> None:
        """Send what was forgotten or redacted in the copies."""
        for scope in SCOPES:
            while self._push_forgotten(scope) or self._push_redacted(scope):
                self._check_deadline()

    def catch_up(self) -> None:
        """Pull pages of changes until the copies are complete."""
        while not self._is_current:
            self.request("task_changes", {})
            if not self._is_current:
                self._check_deadline()

    def fetch_turns(self, scope: str, id: str, last: int) -> Json:
        """Return the turns of a task's last iterations, by the iteration's number as a string."""
        request = {"scope": scope, "task": id, "last": last}
        turns: Json = self._team.ask("task_turns", request, self._seconds)["turns"]
        return turns

    def request(self, operation: str, body: Json) -> Json:
        """Call the server, apply the changes that its reply carries, and return the reply."""
        with self._db.reading() as sql:
            position = FeedPosition.load(sql)
        cursors = position.cursors if position.server == self._team.settings.url else {}
        feed = {"member": position.member, "receipt": position.receipt, "cursors": cursors}
        self._is_current = False
        reply = self._team.ask(operation, body | feed, self._seconds)
        self.clock_offset = reply["now"] - self._store.clock()
        self._is_current = self._apply_changes(position, reply)
        return reply

    def _label(self, name: str) -> str | None:
        """Return a local identity's label. The login name says nothing that the key does not."""
        return self._team.settings.agent_id if name == login() else name

    def _apply_changes(self, before: FeedPosition, reply: Json) -> bool:
        """Apply a reply's pages, and return whether the copies are now complete."""
        pages: dict[str, Json] = reply["changes"]
        after = FeedPosition(
            server=self._team.settings.url,
            member=reply["member"],
            receipt=before.receipt,
            cursors={scope: page["until"] for scope, page in pages.items()},
        )
        if after != before:
            with self._db.writing() as sql:
                if FeedPosition.load(sql) != before:
                    return False  # another process was quicker, perhaps with fewer changes
                after.save(sql)
                for scope, page in pages.items():
                    if page["since"] != before.cursors.get(scope, 0):
                        copies.start_over(sql, scope)
                    copies.apply_page(sql, scope, page, self.local_names())
        return not any(page["more"] for page in pages.values())

    def _push_forgotten(self, scope: str) -> bool:
        """Send one batch of forgotten ids, and return whether there was any."""
        with self._db.reading() as sql:
            select = "SELECT id FROM task_forgettings WHERE scope = ? LIMIT ?"
            ids = [id for (id,) in sql.rows(select, scope, _BATCH_IDS)]
        if ids:
            self.request("forget_tasks", {"scope": scope, "ids": ids})
            with self._db.writing() as sql:
                sql.run(f"DELETE FROM task_forgettings WHERE id IN {placeholders(len(ids))}", *ids)
        return bool(ids)

    def _push_redacted(self, scope: str) -> bool:
        """Send one batch of redacted texts, and return whether there was any."""
        with self._db.reading() as sql:
            select = "SELECT task, digest, text FROM task_redactions WHERE scope = ? LIMIT ?"
            rows = sql.rows(select, scope, _BATCH_TEXTS)
        if rows:
            texts = [{"task": id, "digest": old, "text": new} for id, old, new in rows]
            self.request("redact_tasks", {"scope": scope, "texts": texts})
            with self._db.writing() as sql:
                delete = "DELETE FROM task_redactions WHERE task = ? AND digest = ? AND text = ?"
                for row in rows:
                    sql.run(delete, *row)
        return bool(rows)

    def _push_tasks(self, share: Share) -> bool:
        """Hand over one batch of outbound tasks, and return whether there was any."""
        batch = self._next_batch(share)
        if not batch:
            return False
        body = {"scope": share.scope, "tasks": batch, "now": rfc3339(self._store.clock())}
        try:
            refused = self.request("hand_over_tasks", body)["refused"]
        except UserError as error:
            if error.code != "too_large":
                raise
            refused = {each["id"]: {"code": error.code, "message": str(error)} for each in batch}
        self.catch_up()  # which is how each is known to have arrived
        for id, refusal in refused.items():
            self.refusals[id] = refusal["message"]
            if refusal["code"] == "not_shared":  # another machine has ended the share
                with self._db.writing() as sql:
                    for task in copies.select(sql, "task = ? AND state = ?", id, OUTBOUND):
                        copies.reclaim(sql, task, self.local_names())
        self._offered |= {each["id"] for each in batch}
        self.handed_over += len(batch) - len(refused)
        return True

    def _next_batch(self, share: Share) -> list[Json]:
        outbound = "SELECT task FROM task_copies WHERE state = ? AND scope = ? AND shared_as = ?"
        batch: list[Json] = []
        batch_bytes = 0
        with self._db.reading() as sql:
            ids = {id for (id,) in sql.rows(outbound, OUTBOUND, share.scope, share.project)}
            for id in sorted(ids - self._offered):
                [task] = tables.select(sql, "id = ?", id)
                record = copies.transfer_record(sql, task) | {"project": share.project}
                record_bytes = len(json.dumps(record))
                if record_bytes > MAX_TASK_BYTES:
                    self.refusals[id] = f"its history is over {MAX_TASK_BYTES >> 20} MiB"
                    continue
                batch.append(record)
                batch_bytes += record_bytes
                if batch_bytes > _BATCH_BYTES or len(batch) == _BATCH_TASKS:
                    break
        return batch

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise UnavailableError(
                f"This machine is still catching up with {self._team.settings.url}."
            )
