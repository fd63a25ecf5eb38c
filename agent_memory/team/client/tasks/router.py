"""Work on a member's machine. The server makes each write to a shared task, and no other.

Reads are answered from the copies, once those are up to date. So to read in a project, a machine
does not have to name it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.seals import active_shares, may_send
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.work import tables
from agent_memory.work.actions import SESSION_ACTIONS, action_named, checked
from agent_memory.work.identity import as_member
from agent_memory.work.model import Data, Holder
from agent_memory.work.service import Work
from agent_memory.work.sides import Membership, SharedError
from pipeline.text import digest, storable

_SENT = ("agent", "session", "identity", "connection", "branch", "commit")
_TRIES = 2
# Asked again later, these must not be told of a lease that may have ended.
_ABOUT_NOW = ("claim_task", "heartbeat")


class TeamWork:
    """As `Work`. `seconds` is for each request, if it must be less than usual."""

    def __init__(
        self, store: StoreContext, team: TeamClient, caller: Caller, seconds: float | None
    ) -> None:
        self._store, self._team, self._caller = store, team, caller
        self._quick = TaskClient(store, team, seconds or READ_SECONDS, is_hurried=True)
        self._patient = TaskClient(store, team, seconds or WRITE_SECONDS / _TRIES, bool(seconds))
        self._seconds, self._is_hurried = seconds or READ_SECONDS, bool(seconds)

    def do(self, action: str, arguments: Mapping[str, Any] = {}) -> Data:
        given = checked(action, arguments)
        self._quick.let_go()
        if action in SESSION_ACTIONS:
            return self._for_session(action)
        return (self._read if action_named(action).reads_only else self._write)(action, given)

    def _here(self) -> Work:
        link, settings = self._quick, self._team.settings
        scopes = {share.project: share.scope for share in active_shares(self._store, settings)}
        membership = Membership(scopes=scopes, skew=self._patient.skew or link.skew)
        if member := link.member:
            caller = as_member(link.labelled(self._caller)._replace(member=member))
            membership = membership._replace(caller=caller)
        return Work(self._store, self._caller, membership)

    def _read(self, action: str, given: Data) -> Data:
        if self._names_own_task(given):
            return self._here().do(action, given)
        try:
            self._quick.send()
            self._quick.catch_up()
        except UnavailableError as error:
            return self._read_offline(action, given, error)
        if action != "list_tasks" and not self._is_hurried:
            from agent_memory.team.client.refresh import refresh  # which hooks need not load

            refresh(self._store)  # for the task's lessons and code
        result = self._here().do(action, given)
        with suppress(UnavailableError):
            self._add_turns(result)
        return result

    def _read_offline(self, action: str, given: Data, why: UnavailableError) -> Data:
        try:
            result = self._here().do(action, given)
        except UserError as error:
            if error.code != "not_found":
                raise
            raise UserError(f"{why} On this machine: {error}", why.code) from None
        notice = f"{why} Shared tasks are as this machine last saw them, and cannot be changed."
        return result | {"notice": notice, "team_error": why.code}

    def _names_own_task(self, given: Data) -> bool:
        with self._store.knowledge.reading() as sql:
            id = storable(given.get("task", ""))
            return bool(tables.by_id(sql, id) and not tables.copies(sql, [id]))

    def _add_turns(self, result: Data) -> None:
        """Those of sessions on other machines."""
        iterations = result.get("iterations", [])
        if not (unknown := [each for each in iterations if each["session"] and not each["turns"]]):
            return
        with self._store.knowledge.reading() as sql:
            shared = tables.copies(sql, [result["task"]["id"]])
        for id, (scope, _) in shared.items():
            request = {"scope": scope, "task": id, "last": len(iterations)}
            turns = self._team.ask("task_turns", request, self._seconds)["turns"]
            for each in unknown:
                each["turns"] = turns.get(str(each["number"]))

    def _write(self, action: str, given: Data, may_be_behind: bool = True) -> Data:
        try:
            return self._here().do(action, given)
        except SharedError as shared:
            return self._send_on(action, given, shared.scope, shared.project)
        except UserError as error:
            is_unclear = error.code == "missing_field" and error.details["field"] == "task"
            if not (is_unclear or error.code == "not_found"):
                raise
            place = self._shared_here()
            if may_be_behind:
                try:
                    self._patient.catch_up()
                except UnavailableError as why:
                    if is_unclear and not place:
                        raise error from None
                    raise _not_made(why, may_have_been=False) from None
                return self._write(action, given, may_be_behind=False)
            if place and is_unclear and "idempotency_key" in given and not error.details["allowed"]:
                return self._send_on(action, given, *place)  # a retry, of the write that let it go
            raise

    def _shared_here(self) -> tuple[str, str] | None:
        """The scope and the name of the caller's project, if the server has tasks of it."""
        with self._store.knowledge.reading() as sql:
            some = tables.select(
                sql, f"project = ? AND id {tables.AMONG_COPIES} LIMIT 1", self._caller.project
            )
            return next(iter(tables.copies(sql, [task.id for task in some]).values()), None)

    def _send_on(self, action: str, given: Data, scope: str, project: str) -> Data:
        if not may_send(self._store, self._team.settings, project):
            raise UserError(
                f"That task is on the team server, and {project} is sealed, so nothing was sent."
                " `agent-memory team unshare` brings your tasks back to this machine.",
                "forbidden",
            )
        arguments = self._here().cleaned(given)
        arguments.pop("project", None)
        if action == "claim_task":
            arguments.setdefault("lease_seconds", self._store.config.work.lease_seconds)
        is_placed = self._caller.project or action == "create_task"
        request = self._request(scope, action, project if is_placed else None)
        try:
            self._patient.send()
        except UnavailableError as why:
            raise _not_made(why, may_have_been=False) from None
        result = self._once(request | {"arguments": arguments})
        with suppress(UnavailableError):
            self._patient.catch_up()
        return result

    def _once(self, request: Data) -> Data:
        """It keeps one key until it is answered, even if the caller has to ask again."""
        content, doubted = digest(json.dumps(request, sort_keys=True)), self._take_doubt()
        key, may_have_been = doubted.get(content) or new_id("try"), content in doubted
        for _ in range(_TRIES):
            try:
                return dict(self._patient.ask("work", request | {"retry_key": key})["result"])
            except UnavailableError as error:
                why, may_have_been = error, may_have_been or error.code == "team_unreachable"
        if may_have_been and request["action"] not in _ABOUT_NOW:
            with self._store.knowledge.writing() as sql:
                note = "INSERT INTO task_doubts VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
                sql.run(note, json.dumps(Holder.of(self._caller)), content, key)
        raise _not_made(why, may_have_been)

    def _take_doubt(self) -> dict[int, str]:
        """The key of the caller's last write, by its digest, if that got no answer."""
        holder = json.dumps(Holder.of(self._caller))
        with self._store.knowledge.writing() as sql:
            doubts = sql.rows("SELECT digest, key FROM task_doubts WHERE holder = ?", holder)
            sql.run("DELETE FROM task_doubts WHERE holder = ?", holder)
        return dict(doubts)

    def _for_session(self, action: str) -> Data:
        """If the server cannot be told, the leases there expire in their own time."""
        result = self._here().do(action)
        with self._store.knowledge.reading() as sql:
            shared = tables.copies(sql, [task["id"] for task in result["tasks"]])
        if action_named(action).reads_only or not shared:
            return result
        with suppress(UnavailableError):
            self._quick.send()
            for scope in {scope for scope, _ in shared.values()}:
                self._quick.ask("work", self._request(scope, action, None))
        return self._here().do("session_status")

    def _request(self, scope: str, action: str, project: str | None) -> Data:
        caller = self._quick.labelled(self._caller)
        if caller.project != project:  # a checkout of something else, which may not be shared
            caller = caller._replace(branch=None, commit=None)
        said = {name: text and storable(text) for name in _SENT for text in [getattr(caller, name)]}
        return {"scope": scope, "action": action, "caller": said | {"project": project}}


def _not_made(why: UnavailableError, may_have_been: bool) -> UserError:
    outcome = "It did not confirm this change" if may_have_been else "Nothing was changed"
    advice = "; asking again is safe" * may_have_been
    return UserError(f"{why} Only it can change a shared task. {outcome}{advice}.", why.code)
