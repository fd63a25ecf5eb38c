"""Stored results of writes, by idempotency key, so that a retry changes nothing twice."""

import json
from collections.abc import Callable, Mapping

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.work.lookup import TaskLookup
from agent_memory.work.model import Data, Holder
from pipeline.text import digest, storable


class KeyedWrite:
    """One caller's write under one key. `request` is already sanitized."""

    def __init__(
        self, caller: Caller, key: str, action: str, request: Mapping[str, object]
    ) -> None:
        holder = Holder.of(caller)
        arguments = {name: value for name, value in request.items() if name != "idempotency_key"}
        self._identity = holder.identity
        self._key = str(digest(storable(key)))
        self._is_task_implied = action != "create_task" and "task" not in request
        # Another session's claim is another request, or it would be told that it has the lease.
        # So is a write to whichever task another session holds.
        origin: str | None = None
        if action == "claim_task" or self._is_task_implied:
            origin = holder.name
        elif action == "create_task":
            origin = caller.project
        self._digest = digest(json.dumps([action, arguments, origin], sort_keys=True))

    def first_result(self, sql: Sql, lookup: TaskLookup) -> Data | None:
        """Return the stored result, if any. Raises if the key was used for another request."""
        select = "SELECT digest, task, result FROM task_requests WHERE identity = ? AND key = ?"
        for first_digest, task_id, stored in sql.rows(select, self._identity, self._key):
            result: Data = json.loads(stored)
            if first_digest != self._digest or self._means_another_task(sql, lookup, result):
                raise UserError(
                    "That idempotency key was used for another request, so nothing was changed."
                    " Repeat that request exactly, or use a new key.",
                    "idempotency_conflict",
                )
            lookup.get(sql, task_id)  # raises if the caller may no longer see it
            return result
        return None

    def save_result(self, sql: Sql, result: Data, expires_at: int | None) -> None:
        task_id = result["task"]["id"]
        row = (self._identity, self._key, self._digest, task_id, json.dumps(result), expires_at)
        sql.run(f"INSERT INTO task_requests VALUES {placeholders(len(row))}", *row)

    def _means_another_task(self, sql: Sql, lookup: TaskLookup, result: Data) -> bool:
        """Return whether a request that names no task would by now be meant for another."""
        first = result["task"]
        return self._is_task_implied and any(
            task.id != first["id"] and str(rfc3339(task.updated_at)) > first["updated_at"]
            for task in lookup.held(sql)
        )


def delete_expired(sql: Sql) -> None:
    sql.run("DELETE FROM task_requests WHERE expires_at < ?", sql.now())


def map_results(sql: Sql, task_id: str, change: Callable[[Data], Data]) -> None:
    """Replace each stored result of a task's writes with what `change` makes of it."""
    rows = sql.rows("SELECT identity, key, result FROM task_requests WHERE task = ?", task_id)
    for identity, key, result in rows:
        update = "UPDATE task_requests SET result = ? WHERE identity = ? AND key = ?"
        sql.run(update, json.dumps(change(json.loads(result))), identity, key)
