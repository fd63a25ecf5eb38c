"""`RemoteWork`, which sends one caller's work actions to the team server."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.tasks import copies
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.team.client.tasks.copies import Location
from agent_memory.work.model import Data, Holder
from pipeline.text import digest, storable

ATTEMPTS = 2  # at each write
_CLAIMS = ("claim_task", "take_over_task")
# If one of these is asked for again later, it must not be told of a lease that may have ended.
_NEVER_RESUMED = (*_CLAIMS, "heartbeat")


class RemoteWork:
    """The actions on shared tasks that only the server can carry out."""

    def __init__(self, store: StoreContext, client: TaskClient, caller: Caller) -> None:
        self._store = store
        self._client = client
        self._caller = caller

    def write(self, location: Location, action: str, sanitized: Mapping[str, object]) -> Data:
        """Send a write whose text is already redacted, and return the server's result."""
        arguments = {name: value for name, value in sanitized.items() if name != "project"}
        if action in _CLAIMS:
            arguments.setdefault("lease_seconds", self._store.config.work.lease_seconds)
        names_project = self._caller.project or action == "create_task"
        request = self._request(location.scope, action, location.project if names_project else None)
        try:
            self._client.push()  # the task itself may still be waiting to go
        except UnavailableError as error:
            raise write_failed(error, may_have_arrived=False) from None
        result = self._send_once(request | {"arguments": arguments})
        with suppress(UnavailableError):
            self._client.catch_up()
        return result

    def change_session_leases(self, scopes: Collection[str], action: str) -> None:
        """Send `renew_session` or `end_session` to each scope. Raises UnavailableError."""
        self._client.push()
        for scope in scopes:
            self._client.request("work", self._request(scope, action, project=None))

    def add_turns(self, result: Data) -> None:
        """Fill in the turns of a result's iterations whose sessions ran on other machines."""
        iterations = result.get("iterations", [])
        without_turns = [each for each in iterations if each["session"] and not each["turns"]]
        if not without_turns:
            return
        id = result["task"]["id"]
        with self._store.knowledge.reading() as sql:
            location = copies.location_of(sql, id)
        if location:
            turns = self._client.fetch_turns(location.scope, id, last=len(iterations))
            for each in without_turns:
                each["turns"] = turns.get(str(each["number"]))

    def _send_once(self, request: Data) -> Data:
        """Send a write under a retry key, so that the server applies it at most once.

        If no answer comes, the key is kept in case the caller's next write is the same one.
        """
        request_digest = digest(json.dumps(request, sort_keys=True))
        earlier_key = self._pop_retry_key(request_digest)
        key = earlier_key or new_id("try")
        may_have_arrived = earlier_key is not None
        for _ in range(ATTEMPTS):
            try:
                return dict(self._client.request("work", request | {"retry_key": key})["result"])
            except UnavailableError as error:
                cause = error
                may_have_arrived = may_have_arrived or error.code == "team_unreachable"
        if may_have_arrived and request["action"] not in _NEVER_RESUMED:
            self._save_retry_key(request_digest, key)
        raise write_failed(cause, may_have_arrived)

    def _pop_retry_key(self, request_digest: int) -> str | None:
        """Drop the key of the caller's unanswered write, and return it if this is that write."""
        holder = json.dumps(Holder.of(self._caller))
        with self._store.knowledge.writing() as sql:
            rows = sql.rows("SELECT digest, key FROM task_doubts WHERE holder = ?", holder)
            sql.run("DELETE FROM task_doubts WHERE holder = ?", holder)
        return next((key for saved, key in rows if saved == request_digest), None)

    def _save_retry_key(self, request_digest: int, key: str) -> None:
        with self._store.knowledge.writing() as sql:
            insert = "INSERT INTO task_doubts VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            sql.run(insert, json.dumps(Holder.of(self._caller)), request_digest, key)

    def _request(self, scope: str, action: str, project: str | None) -> Data:
        caller = self._client.with_label(self._caller)
        if caller.project != project:  # a checkout of something else, which may not be shared
            caller = caller._replace(branch=None, commit=None)
        names = {
            "agent": caller.agent,
            "session": caller.session,
            "identity": caller.identity,
            "connection": caller.connection,
            "branch": caller.branch,
            "commit": caller.commit,
        }
        sent = {field: name and storable(name) for field, name in names.items()}
        return {"scope": scope, "action": action, "caller": sent | {"project": project}}


def write_failed(cause: UnavailableError, may_have_arrived: bool) -> UserError:
    """Return the error for a write to a shared task that the server did not confirm."""
    if may_have_arrived:
        outcome = "It did not confirm this change; asking again is safe."
    else:
        outcome = "Nothing was changed."
    return UserError(f"{cause} Only it can change a shared task. {outcome}", cause.code)
