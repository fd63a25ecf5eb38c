"""`forget`: removes turns, sessions or knowledge for good, here and from the team server.

What an agent may not forget is decided here, from the audience that the store was opened for.
"""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from agent_memory.app.history import open_history
from agent_memory.app.team_upload import replicate_removal
from agent_memory.archive.forget.pending_removals import finish_removals
from agent_memory.archive.forget.remaining_copies import backups_holding
from agent_memory.archive.forget.removal import DeletePlan, execute_removal, plan_removal
from agent_memory.archive.forget.scrub import scrub_files
from agent_memory.archive.forget.target import Target, resolve_dates, resolve_id, resolve_project
from agent_memory.archive.hidden_sessions import hidden_sessions
from agent_memory.code.model import is_id
from agent_memory.code.targets import check_anchors_movable
from agent_memory.connect.detect import UNKNOWN_AGENT
from agent_memory.core.errors import UserError
from agent_memory.memory.model import ROOT
from agent_memory.memory.service import Memories
from agent_memory.memory.short_names import full_path
from agent_memory.recall.service import Filters, NotInStoreError
from agent_memory.runtime.locks import Lock
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import hidden_projects, projects_of
from agent_memory.team.joined import joined_team
from pipeline.refs import parse_ref
from sinks.sqlite import edits
from sinks.sqlite.database import connect
from sinks.sqlite.removal.removal_log import RemovalLog, RemovalRecord

if TYPE_CHECKING:
    from agent_memory.team.client.http import TeamClient

_OWN_TERMINAL = "An agent ran this command. Use a terminal of your own."


@dataclass(frozen=True)
class Removal:
    """A removal from this machine's store, which can be previewed and then executed."""

    store: StoreContext
    target: Target
    filters: Filters | None = None  # the project and dates that were given, if no id was

    def preview(self) -> DeletePlan:
        """Return what would go now."""
        plan, record = self._plan()
        return replace(plan, backups=backups_holding(self.store.home, record))

    def execute(self) -> DeletePlan:
        """Remove the target here and from the team server, and return what went."""
        home = self.store.home
        self._fetch_shared_tasks()
        home.create()
        with Lock(home.removal_lock) as lock:
            lock.wait()
            plan, record = self._plan()
            _check_pins(self.store, plan)
            execute_removal(home, record)
        backups = backups_holding(home, record)
        return replace(plan, backups=backups, still_shared=replicate_removal(self.store))

    def count_left_on_server(self) -> int:
        """Count the sessions of that project and those dates from the member's other machines.

        `execute` leaves them on the team server, since this machine did not send them.
        """
        if self.filters is None:
            return 0
        team = joined_team(self.store)
        if not team:
            return 0
        try:
            listed = open_history(self.store).recent(self.filters, None)
        except NotInStoreError:
            return 0
        return sum(each.session.author == team.settings.member for each in listed)

    def _plan(self) -> tuple[DeletePlan, RemovalRecord]:
        plan, record = plan_removal(self.store, self.target)
        return _apply_seals(self.store, plan), record

    def _fetch_shared_tasks(self) -> None:
        """Bring the copies of the team's tasks up to date, so that the plan is complete."""
        if joined_team(self.store):
            from agent_memory.team.client.tasks import replicator  # which others need not load

            replicator.forget(self.store, self.target.knowledge)


class ServerPlan(NamedTuple):
    """What a removal takes from the team server."""

    turns: int
    sessions: list[str]


@dataclass(frozen=True)
class ServerRemoval:
    """A removal of the team server's copy of a session that another machine sent."""

    team: "TeamClient"
    session: str

    def preview(self) -> ServerPlan:
        """Return what would go now."""
        return self._ask({"id": self.session, "dry_run": True})

    def execute(self) -> ServerPlan:
        """Remove the session and its sub-agents, and return what went."""
        return self._ask({"id": self.session})

    def _ask(self, request: dict[str, object]) -> ServerPlan:
        from agent_memory.team.protocol import REMOVAL_SECONDS  # which others need not load

        reply = self.team.ask("forget_session", request, REMOVAL_SECONDS)
        return ServerPlan(turns=reply["turns"], sessions=reply["sessions"])


def prepare_removal(
    store: StoreContext,
    id: str | None = None,
    project: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Removal:
    """Prepare to remove from this store either what an id names, or a project and dates."""
    if bool(id) == bool(project or since or until):
        raise UserError(
            "Name a ref, a session or a memory, or give --project, --since or --until; not both."
        )
    if id:
        return Removal(store, resolve_id(store, id))
    if not store.privacy.audience.is_owner:
        raise UserError(
            f"Only you can forget a project or a range of dates. {_OWN_TERMINAL}", "forbidden"
        )
    if project:
        target = resolve_project(store, project, since, until)
    else:
        target = resolve_dates(store, since, until)
    return Removal(store, target, Filters(project=project, since=since, until=until))


def find_removal(
    store: StoreContext, id: str | None, project: str | None, since: str | None, until: str | None
) -> Removal | ServerRemoval:
    """Prepare the removal that a person has typed.

    Unlike `prepare_removal`, this takes a memory's short name, and a session that only the team
    server has.
    """
    try:
        return prepare_removal(store, id and _expand_memory_name(store, id), project, since, until)
    except NotInStoreError:
        removal = _server_removal(store, id) if id else None
        if removal is None:
            raise
        return removal


class Resumed(NamedTuple):
    """The result of finishing a removal that was interrupted."""

    still_shared: str | None  # why the team server's copy has not gone yet


def finish_interrupted(store: StoreContext, on_found: Callable[[], None]) -> Resumed | None:
    """Finish a removal that was interrupted, or return None if there was none.

    `on_found` is called before the work starts, since clearing a large store takes a while.
    """
    removal_log = RemovalLog(store.home.folder)
    with closing(connect(store.home.history)) as db:
        was_interrupted = (
            removal_log.is_ahead_of(db) or removal_log.scrub_due.exists() or edits.needs_scrub(db)
        )
        if was_interrupted:
            on_found()
        finish_removals(store.home)
        scrub_files(store.home, db)
    return Resumed(still_shared=replicate_removal(store)) if was_interrupted else None


def _server_removal(store: StoreContext, id: str) -> ServerRemoval | None:
    """Return the removal of a session that is on the team server but not here, if there is one."""
    team = joined_team(store)
    if not team:
        return None
    session = open_history(store).elsewhere(id)
    if not session:
        return None
    if parse_ref(id.strip().lower()):
        raise UserError(f"That turn is of {session.name}, from another machine. Forget it there.")
    return ServerRemoval(team, session.name)


def _expand_memory_name(store: StoreContext, id: str) -> str:
    """Return the full path of a memory that is named as for `memory`, and any other id as it is."""
    is_memory = id.startswith(f"{ROOT}/") or (id.endswith(".md") and ":" not in id)
    if not is_memory:
        return id
    directory = store.privacy.audience.directory or os.getcwd()
    memories = Memories(store, store.caller(directory, agent=None, session=None))
    return memories.find(full_path(memories, id), deleted=True).path


def _apply_seals(store: StoreContext, plan: DeletePlan) -> DeletePlan:
    """Refuse a plan that reaches into a project that is sealed from the caller.

    Return the plan without the names of sealed sessions that keep copies of its turns.
    """
    if not store.hidden:
        return plan
    with store.reading() as history, store.knowledge.reading() as sql:
        hidden = hidden_sessions(history, store.hidden)
        sealed_projects = hidden_projects(sql, store.hidden) & projects_of(sql, plan.knowledge)
    if sealed_projects or any(session.name in hidden for session in plan.history.sessions):
        raise UserError(f"Only you can forget that. {_OWN_TERMINAL}", "forbidden")
    kept_in = {name: count for name, count in plan.history.kept_in.items() if name not in hidden}
    return replace(plan, history=replace(plan.history, kept_in=Counter(kept_in)))


def _check_pins(store: StoreContext, plan: DeletePlan) -> None:
    """Raise if an agent asks to remove a pinned memory, or an anchor that one is attached to."""
    audience = store.privacy.audience
    caller = Caller(agent=None if audience.is_owner else UNKNOWN_AGENT, session=audience.session)
    memories = Memories(store, caller)
    for memory in memories.under():
        if memory.id in plan.knowledge:
            memories.check(memory)
    check_anchors_movable(store, caller, list(filter(is_id, plan.knowledge)))
