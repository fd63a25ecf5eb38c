"""`TaskRouter`, which sends each work action to this machine's store or to the team server.

A shared task is claimed, and changed in any other way, like this:

1. `TaskRouter._write` finds that the task is a copy of one on the server.
2. `RemoteWork.write` (`remote.py`) sends the action there.
3. `apply_write` (`team/server/tasks.py`) calls `Work.claim_task`, the only run of the rules.
4. The reply brings this machine's copy up to date (`client.py`).

Reads are answered from the copies, once those are up to date. So a machine can read in a project
without naming it to the server.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.seals import active_shares, may_send
from agent_memory.team.client.tasks import copies
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.team.client.tasks.copies import Location
from agent_memory.team.client.tasks.remote import ATTEMPTS, RemoteWork, write_failed
from agent_memory.work import tables
from agent_memory.work.actions import action_named, validate
from agent_memory.work.identity import with_identity
from agent_memory.work.lookup import TaskLookup
from agent_memory.work.model import Data, Partition
from agent_memory.work.service import Work
from pipeline.text import storable

if TYPE_CHECKING:
    from agent_memory.work.requests import Write

_NOBODY = Caller(identity="/")  # a label under no member, which holds no lease


class TaskRouter:
    """Work on a member's machine. The server makes each write to a shared task, and no other.

    A hook gives `seconds`, the time that each request may take, as that is less than usual.
    """

    def __init__(
        self, store: StoreContext, team: TeamClient, caller: Caller, seconds: float | None
    ) -> None:
        self._store = store
        self._db = store.knowledge
        self._team = team
        self._caller = caller
        self._is_hook = bool(seconds)
        self._read_client = TaskClient(store, team, seconds or READ_SECONDS, has_deadline=True)
        self._write_client = TaskClient(
            store, team, seconds or WRITE_SECONDS / ATTEMPTS, has_deadline=self._is_hook
        )

    def do(self, action: str, arguments: Mapping[str, Any] = {}) -> Data:
        """Carry out an action wherever its task lives, and return what `Work.do` would."""
        request = validate(action, arguments)
        self._read_client.mark_outbound()
        if action == "session_status":
            return self._local_work().session_status()
        if action in ("renew_session", "end_session"):
            return self._change_session_leases(action)
        if action_named(action).reads_only:
            return self._read(action, request)
        return self._write(action, request)

    def _write(self, action: str, request: Data) -> Data:
        work = self._local_work()
        # This also loads the redactor, which is slow, before the store is locked.
        sanitized = work.sanitize(cast("Write", request))
        with self._db.reading() as sql:
            # The first attempt may have been made here, before the project was shared.
            if result := work.first_result(sql, action, cast("Write", request)):
                return result
            is_resolved = _can_resolve(sql, work.lookup, action, request)
        if not is_resolved:
            self._catch_up_for(work.lookup, action, request)
            work = self._local_work()  # the reply has the member's name and the server's clock
        shares = active_shares(self._store, self._team.settings)
        scopes = {share.project: share.scope for share in shares}
        # One transaction, so that the task cannot be handed over between the choice and the write.
        with self._db.writing() as sql:
            location = self._locate(sql, work, action, request, scopes)
            if location is None:
                return work.do(action, request)
        if not may_send(self._store, self._team.settings, location.project):
            raise UserError(
                f"That task is on the team server, and {location.project} is sealed, so nothing"
                " was sent. `agent-memory team unshare` brings your tasks back to this machine.",
                "forbidden",
            )
        return self._remote_work(self._write_client).write(location, action, sanitized)

    def _locate(
        self, sql: Sql, work: Work, action: str, request: Data, scopes: Mapping[str, str]
    ) -> Location | None:
        """Return where on the server a write's task lives, or None if it is this machine's."""
        if action == "create_task":
            project = work.lookup.get_project(sql, request.get("project"))
            work.check_privacy(project)
            return Location(scopes[project], project) if project in scopes else None
        # The retry of a write that ended the lease names no task, and the caller now holds none.
        may_be_retry = "idempotency_key" in request and "task" not in request
        location = copies.location_of_project(sql, self._caller.project) if may_be_retry else None
        if location and not work.lookup.implied(sql):
            return location
        task = work.lookup.get(sql, request.get("task"))
        work.check_privacy(task.project)
        return copies.location_of(sql, task.id)

    def _catch_up_for(self, lookup: TaskLookup, action: str, request: Data) -> None:
        """Fetch the latest copies, for a write that refers to something that is not here."""
        try:
            self._write_client.catch_up()
        except UnavailableError as error:
            with self._db.reading() as sql:
                is_shared = copies.location_of_project(sql, self._caller.project) is not None
                is_task_implied = action != "create_task" and "task" not in request
                # In a project with no shared task, it is more use to ask which task is meant.
                if is_task_implied and not is_shared and len(lookup.implied(sql)) != 1:
                    return
            raise write_failed(error, may_have_arrived=False) from None

    def _read(self, action: str, request: Data) -> Data:
        if self._is_local_task(request.get("task", "")):
            return self._local_work().do(action, request)
        try:
            self._read_client.push()
            self._read_client.catch_up()
        except UnavailableError as error:
            return self._read_offline(action, request, error)
        if action != "list_tasks" and not self._is_hook:
            from agent_memory.team.client.refresh import refresh  # which hooks need not load

            refresh(self._store)  # for the task's lessons and code
        result = self._local_work().do(action, request)
        with suppress(UnavailableError):
            self._remote_work(self._read_client).add_turns(result)
        return result

    def _read_offline(self, action: str, request: Data, cause: UnavailableError) -> Data:
        """Answer a read from copies that may be out of date, and say so."""
        try:
            result = self._local_work().do(action, request)
        except UserError as error:
            if error.code != "not_found":
                raise
            raise UserError(f"{cause} On this machine: {error}", cause.code) from None
        notice = f"{cause} Shared tasks are as this machine last saw them, and cannot be changed."
        return result | {"notice": notice, "team_error": cause.code}

    def _is_local_task(self, id: str) -> bool:
        with self._db.reading() as sql:
            task = tables.by_id(sql, storable(id))
            return task is not None and copies.location_of(sql, task.id) is None

    def _change_session_leases(self, action: str) -> Data:
        """Renew or end a session's leases, both here and on the server.

        If the server cannot be told, the leases there expire in their own time.
        """
        result = self._local_work().do(action)
        with self._db.reading() as sql:
            locations = [copies.location_of(sql, task["id"]) for task in result["tasks"]]
        scopes = {location.scope for location in locations if location}
        if not scopes:
            return result
        with suppress(UnavailableError):
            self._remote_work(self._read_client).change_session_leases(scopes, action)
        return self._local_work().session_status()

    def _local_work(self) -> Work:
        """Return the rules over this machine's store.

        For the copies in it, the caller has their name on the server, and leases run on its clock.
        """
        config = self._store.config
        on_server = _NOBODY
        if member := self._read_client.member:
            labelled = self._read_client.with_label(self._caller)
            on_server = with_identity(config, labelled._replace(member=member))
        clock_offset = self._write_client.clock_offset or self._read_client.clock_offset
        partitions = [
            Partition(with_identity(config, self._caller), copies.IS_LOCAL),
            Partition(on_server, copies.IS_COPY, clock_offset),
        ]
        return Work(self._store, self._caller, partitions=partitions)

    def _remote_work(self, client: TaskClient) -> RemoteWork:
        return RemoteWork(self._store, client, self._caller)


def _can_resolve(sql: Sql, lookup: TaskLookup, action: str, request: Data) -> bool:
    """Return whether this machine knows every task and project that a write refers to."""
    if not all(lookup.find(sql, id) for id in request.get("depends_on", [])):
        return False
    if action == "create_task":
        return "project" not in request or bool(lookup.find_projects(sql, request["project"]))
    if "task" in request:
        return lookup.find(sql, request["task"]) is not None
    return len(lookup.implied(sql)) == 1
