"""Requests about tasks. Each reply also brings this machine's copies up to date."""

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
from agent_memory.team.client.tasks.copies import LEAVING, FeedPosition
from agent_memory.team.protocol import MAX_TASK_BYTES, SCOPES, Json
from agent_memory.work import tables
from agent_memory.work.identity import identity, login, under

_BATCH_TASKS = 50
_BATCH_BYTES = 1 << 20
_BATCH_IDS = 500
_BATCH_TEXTS = 50


class TaskClient:
    """`seconds` is for each request. One that `is_hurried` begins no further page after as long."""

    def __init__(
        self, store: StoreContext, team: TeamClient, seconds: float, is_hurried: bool = False
    ) -> None:
        self._store, self._db, self._team = store, store.knowledge, team
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds if is_hurried else float("inf")
        self.is_current = False  # as of the last reply
        self.skew = 0
        self.handed_over = 0
        self.refusals: dict[str, str] = {}  # by task
        self._tried: set[str] = set()

    @property
    def member(self) -> str:
        with self._db.reading() as sql:
            return FeedPosition.load(sql).member or self._team.settings.member

    def label(self, name: str) -> str | None:
        """For an identity on this machine. The login name says nothing that the key does not."""
        return self._team.settings.agent_id if name == login() else name

    def labelled(self, caller: Caller) -> Caller:
        return caller._replace(identity=self.label(identity(self._store.config, caller.identity)))

    def outward(self) -> copies.Renaming:
        member = self.member
        return lambda name: under(member, self.label(name))

    def inward(self) -> copies.Renaming:
        outward, person = self.outward(), under(self.member)
        own = {person: login()} | {outward(n): n for n in (login(), identity(self._store.config))}
        return lambda name: own.get(name) or name.removeprefix(f"{person}/")

    def let_go(self) -> None:
        """The tasks of shared projects can no longer be changed here. It needs no server."""
        shares = active_shares(self._store, self._team.settings)
        with self._db.reading() as sql:
            if not any(copies.unsent(sql, share) for share in shares):
                return
        outward = self.outward()
        with self._db.writing() as sql:
            FeedPosition.load(sql)._replace(member=self.member).save(
                sql
            )  # `forget` must know whose
            for share in shares:
                for task in copies.unsent(sql, share):
                    copies.let_go(sql, task, share, outward)

    def send(self) -> None:
        """What the server has yet to hear: what to remove, and then the tasks that were let go."""
        self.send_removals()
        for share in active_shares(self._store, self._team.settings):
            while self._send_tasks(share):
                self._check_time()

    def send_removals(self) -> None:
        for scope in SCOPES:
            while self._send_forgettings(scope) or self._send_redactions(scope):
                self._check_time()

    def catch_up(self) -> None:
        while not self.is_current:
            self.ask("task_changes", {})
            if not self.is_current:
                self._check_time()

    def ask(self, operation: str, request: Json) -> Json:
        with self._db.reading() as sql:
            source = FeedPosition.load(sql)
        cursors = source.cursors if source.server == self._team.settings.url else {}
        known = {"member": source.member, "receipt": source.receipt, "cursors": cursors}
        self.is_current = False
        reply = self._team.ask(operation, request | known, self._seconds)
        self.skew = reply["now"] - self._store.clock()
        self.is_current = self._follow(source, reply)
        return reply

    def _follow(self, before: FeedPosition, reply: Json) -> bool:
        """Returns whether the copies are now complete."""
        pages: dict[str, Json] = reply["changes"]
        cursors = {scope: page["until"] for scope, page in pages.items()}
        after = FeedPosition(self._team.settings.url, reply["member"], before.receipt, cursors)
        if after != before:
            with self._db.writing() as sql:
                if (
                    FeedPosition.load(sql) != before
                ):  # another process was quicker, perhaps with less
                    return False
                after.save(sql)
                for scope, page in pages.items():
                    if page["since"] != before.cursors.get(scope, 0):
                        copies.start_over(sql, scope)
                    copies.follow(sql, scope, page, self.inward())
        return not any(page["more"] for page in pages.values())

    def _send_forgettings(self, scope: str) -> bool:
        with self._db.reading() as sql:
            waiting = "SELECT id FROM task_forgettings WHERE scope = ? LIMIT ?"
            ids = [id for (id,) in sql.rows(waiting, scope, _BATCH_IDS)]
        if ids:
            self.ask("forget_tasks", {"scope": scope, "ids": ids})
            with self._db.writing() as sql:
                sql.run(f"DELETE FROM task_forgettings WHERE id IN {placeholders(len(ids))}", *ids)
        return bool(ids)

    def _send_redactions(self, scope: str) -> bool:
        with self._db.reading() as sql:
            waiting = "SELECT task, digest, text FROM task_redactions WHERE scope = ? LIMIT ?"
            rows = sql.rows(waiting, scope, _BATCH_TEXTS)
        if rows:
            texts = [{"task": id, "digest": old, "text": new} for id, old, new in rows]
            self.ask("redact_tasks", {"scope": scope, "texts": texts})
            with self._db.writing() as sql:
                sent = "DELETE FROM task_redactions WHERE task = ? AND digest = ? AND text = ?"
                for row in rows:
                    sql.run(sent, *row)
        return bool(rows)

    def _send_tasks(self, share: Share) -> bool:
        if not (batch := self._batch(share)):
            return False
        request = {"scope": share.scope, "tasks": batch, "now": rfc3339(self._store.clock())}
        try:
            refused = self.ask("hand_over_tasks", request)["refused"]
        except UserError as error:
            if error.code != "too_large":
                raise
            refused = {each["id"]: {"code": error.code, "message": str(error)} for each in batch}
        self.catch_up()  # which is how each is known to have arrived
        for id, refusal in refused.items():
            self.refusals[id] = refusal["message"]
            if refusal["code"] == "not_shared":  # any more: another machine has ended the share
                with self._db.writing() as sql:
                    for task in copies.where(sql, "task = ? AND state = ?", id, LEAVING):
                        copies.take_back(sql, task, self.inward())
        self._tried |= {each["id"] for each in batch}
        self.handed_over += len(batch) - len(refused)
        return True

    def _batch(self, share: Share) -> list[Json]:
        leaving = "SELECT task FROM task_copies WHERE state = ? AND scope = ? AND shared_as = ?"
        batch, size = list[Json](), 0
        with self._db.reading() as sql:
            ids = {id for (id,) in sql.rows(leaving, LEAVING, share.scope, share.project)}
            for id in sorted(ids - self._tried):
                [task] = tables.select(sql, "id = ?", id)
                parcel = copies.packed(sql, task) | {"project": share.project}
                if (length := len(json.dumps(parcel))) > MAX_TASK_BYTES:
                    self.refusals[id] = f"its history is over {MAX_TASK_BYTES >> 20} MiB"
                    continue
                batch.append(parcel)
                if (size := size + length) > _BATCH_BYTES or len(batch) == _BATCH_TASKS:
                    break
        return batch

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise UnavailableError(
                f"This machine is still catching up with {self._team.settings.url}."
            )
