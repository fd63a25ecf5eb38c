"""Carries out work actions for the adapters, on this store or through the team's router.

It adds what only this machine knows: the caller's checkout, and which sessions hold tasks.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime.lease_file import LeaseFile
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, SqliteDatabase
from agent_memory.store.privacy import OWNER
from agent_memory.store.projects import known_projects
from agent_memory.team.joined import joined_team
from agent_memory.work import read_only
from agent_memory.work.actions import action_named
from agent_memory.work.identity import identity
from agent_memory.work.model import Data, Task
from agent_memory.work.service import Work
from pipeline.projects import head_of

HOOK_SECONDS = 1.5  # for a team server to answer; Codex gives the end of a session three
_HOOK_BUSY_TIMEOUT_MS = 2000


class TaskService(Protocol):
    """Whatever carries out actions by name: `Work`, or a `TaskRouter` in front of it."""

    def do(self, action: str, arguments: Mapping[str, Any] = ...) -> Data: ...


def call(
    store: StoreContext,
    caller: Caller,
    action: str,
    arguments: Mapping[str, Any] = {},
    seconds: float | None = None,
) -> Data:
    """Carry out one of the actions in `work/actions.py`, and return its result.

    `seconds` is how long a team server may take, if that is less than usual.
    """
    if action_named(action).reads_only or caller.member:  # no member's session runs on a server
        return _service(store, caller, seconds).do(action, arguments)
    branch, commit = head_of(caller.directory) if caller.directory else (None, None)
    name = identity(store.config, caller.identity)
    caller = caller._replace(identity=name, branch=branch, commit=commit)
    service = _service(store, caller, seconds)
    result = service.do(action, arguments)
    if holder := caller.session or caller.connection:
        with LeaseFile.of(str(store.home.folder), holder) as lease_file:
            _update_lease_file(lease_file, caller, service.do("session_status"))
    return result


def change_session_leases(lease_file: LeaseFile, action: str) -> None:
    """Renew or end the leases of a session, whose lease file the caller has locked."""
    home = Home(Path(lease_file.folder))
    if not home.knowledge.exists():  # it was removed, and a hook must not make it again
        lease_file.drop()
        return
    session = lease_file.caller
    with open_store(home, load_config(home.config), OWNER) as store, short_busy_timeout(store):
        if joined_team(store):
            lease_file.postpone_renewal()
        for name in lease_file.leases:
            caller = Caller(**session, identity=name)
            _update_lease_file(lease_file, caller, _service(store, caller, HOOK_SECONDS).do(action))


def stored_tasks(store: StoreContext, caller: Caller) -> Work:
    """Return the tasks as this store has them, for a reader that must not wait for a server."""
    return Work(store, caller)


def current_tasks(store: StoreContext, caller: Caller) -> TaskService:
    """Return the tasks for several reads. In a team, the first of them fetches what is new."""
    return _service(store, caller, seconds=None)


def projects(store: StoreContext) -> dict[str, str | None]:
    """Return each project that has knowledge, with its directory if that is known."""
    with store.knowledge.reading() as sql:
        return known_projects(sql)


@contextmanager
def short_busy_timeout(store: StoreContext) -> Iterator[None]:
    """Give up soon on a busy store, as a hook would be killed long before the usual timeout."""
    assert isinstance(store.knowledge, SqliteDatabase)
    with store.knowledge.connected() as db:
        db.execute(f"PRAGMA busy_timeout = {_HOOK_BUSY_TIMEOUT_MS}")
        yield


def _service(store: StoreContext, caller: Caller, seconds: float | None) -> TaskService:
    """Choose between a team server's space, a member's machine, and a machine in no team."""
    if caller.member:
        from agent_memory.team.server.tasks import member_work

        return member_work(store, caller)
    if team := joined_team(store):
        from agent_memory.team.client.tasks.router import TaskRouter

        return TaskRouter(store, team, caller, seconds)
    return Work(store, caller, guard=_refuse_shared_task)


def _refuse_shared_task(sql: Sql, task: Task) -> None:
    """Refuse a write to a copy of a shared task, on a machine that has lost its team's settings."""
    if read_only.contains(sql, task.id):
        raise UserError(
            "That task lives on a team server, and this machine has joined none. Run"
            " `agent-memory team join` again.",
            "team_unreachable",
        )


def _update_lease_file(lease_file: LeaseFile, caller: Caller, status: Data) -> None:
    """Record the shortest lease that the caller now holds, so that hooks renew it in time."""
    assert caller.identity
    shortest = min((task["lease"]["seconds"] for task in status["tasks"]), default=None)
    session = {"agent": caller.agent, "session": caller.session, "connection": caller.connection}
    is_provisional = all(task["lease"]["provisional"] for task in status["tasks"])
    lease_file.enter(session, caller.identity, shortest, is_provisional)
