"""Calls from this machine, which knows its checkouts and which of its sessions hold tasks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.runtime.lease_file import LeaseFile
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import SqliteDatabase
from agent_memory.store.privacy import OWNER
from agent_memory.team.joined import joined_team
from agent_memory.work.actions import action_named
from agent_memory.work.identity import identity
from agent_memory.work.model import Data
from agent_memory.work.service import Work
from pipeline.projects import head_of

if TYPE_CHECKING:
    from agent_memory.team.client.tasks.router import TeamWork

HOOK_SECONDS = 1.5  # for a team server to answer; Codex gives the end of a session three
_PATIENCE_MS = 2000


def call(
    store: StoreContext,
    caller: Caller,
    action: str,
    arguments: Mapping[str, Any] = {},
    seconds: float | None = None,
) -> Data:
    """`seconds` is how long a team server may take, if that is less than usual."""
    if action_named(action).reads_only or caller.member:  # no member's session runs on a server
        return _work(store, caller, seconds).do(action, arguments)
    branch, commit = head_of(caller.directory) if caller.directory else (None, None)
    name = identity(store.config, caller.identity)
    caller = caller._replace(identity=name, branch=branch, commit=commit)
    result = (work := _work(store, caller, seconds)).do(action, arguments)
    if holder := caller.session or caller.connection:
        with LeaseFile.of(str(store.home.folder), holder) as holding:
            _enter(holding, caller, work.do("session_status"))
    return result


def for_session(holding: LeaseFile, action: str) -> None:
    """Renew or end the leases of a session whose record is locked."""
    home, facts = Home(Path(holding.folder)), holding.caller
    if not home.knowledge.exists():  # removed, and not for us to make again
        holding.drop()
        return
    with open_store(home, load_config(home.config), OWNER) as store, impatient(store):
        if joined_team(store):
            holding.put_off_renewal()
        for name in holding.leases:
            caller = Caller(**facts, identity=name)
            _enter(holding, caller, _work(store, caller, HOOK_SECONDS).do(action))


@contextmanager
def impatient(store: StoreContext) -> Iterator[None]:
    """For a hook, which would be killed long before a busy store gave up."""
    assert isinstance(store.knowledge, SqliteDatabase)
    with store.knowledge.connected() as db:
        db.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
        yield


def _work(store: StoreContext, caller: Caller, seconds: float | None) -> "Work | TeamWork":
    if not (team := joined_team(store)):
        return Work(store, caller)
    from agent_memory.team.client.tasks.router import TeamWork

    return TeamWork(store, team, caller, seconds)


def _enter(holding: LeaseFile, caller: Caller, status: Data) -> None:
    assert caller.identity
    shortest = min((task["lease"]["seconds"] for task in status["tasks"]), default=None)
    who = {"agent": caller.agent, "session": caller.session, "connection": caller.connection}
    holding.enter(who, caller.identity, shortest)
