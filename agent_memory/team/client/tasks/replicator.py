"""Tasks as a `Part`. docs/work.md has the rules."""

import logging
from contextlib import suppress

from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.settings import Share
from agent_memory.team.client.tasks import copies
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.team.client.tasks.copies import HELD, FeedPosition
from agent_memory.team.joined import joined_team
from agent_memory.work import tables

_SECONDS = 3 * WRITE_SECONDS
_OF_SHARE = "scope = ? AND shared_as = ? AND is_own = 1"

log = logging.getLogger(__name__)


def held(store: StoreContext, share: Share) -> Counts:
    """With those that were sent before, which a change of scope would take along."""
    with store.knowledge.reading() as sql:
        sent = copies.where(sql, "shared_as = ? AND is_own = 1", share.project)
        return +Counts(task=len(copies.unsent(sql, share)) + len(sent))


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    link = TaskClient(store, team, _SECONDS)
    link.let_go()
    link.send()
    link.catch_up()
    link.send()  # whatever a restored server has turned out to lack
    for id, reason in link.refusals.items():
        log.warning("The team server has not taken %s: %s", id, reason)
    return +Counts(task=link.handed_over)


def fetch(store: StoreContext, team: TeamClient, share: Share) -> None:
    link = TaskClient(store, team, _SECONDS)
    link.send_removals()
    link.catch_up()


def withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """A task that a teammate has claimed, or that an open one of theirs waits for, stays."""
    link, db = TaskClient(store, team, _SECONDS), store.knowledge
    link.send_removals()
    link.catch_up()  # with the last receipt, in case that withdrawal was interrupted
    with db.writing() as sql:
        FeedPosition.load(sql)._replace(receipt=new_id("receipt")).save(sql)
    request, withdrawn = {"scope": share.scope, "project": share.project}, None
    while withdrawn is None:  # or one had changed meanwhile
        withdrawn = link.ask("withdraw_tasks", request)["withdrawn"]
        link.catch_up()
    with db.writing() as sql:
        never_sent = f"{_OF_SHARE} AND state != ?"
        for task in copies.where(sql, never_sent, share.scope, share.project, HELD):
            copies.take_back(sql, task, link.inward())
    return +Counts(task=withdrawn)


def start_over(store: StoreContext) -> None:
    """Have every copy fetched again, and those of the member's that the server lacks sent."""
    with store.knowledge.writing() as sql:
        FeedPosition.load(sql)._replace(server="").save(sql)


def left_behind(store: StoreContext, share: Share) -> list[str]:
    """After a withdrawal, the ids of this member's tasks that stayed for a teammate's sake."""
    with store.knowledge.reading() as sql:
        return [task.id for task in copies.where(sql, _OF_SHARE, share.scope, share.project)]


def forget(store: StoreContext, request: DeleteRequest) -> None:
    """Work notes what it removes from the copies, so those have only to be complete."""
    if team := joined_team(store):
        _catch_up_if_possible(TaskClient(store, team, READ_SECONDS))


def leave(store: StoreContext) -> None:
    """The member's own tasks stay here too. Their leases end, since the server still has those."""
    if not (team := joined_team(store)):
        return
    _catch_up_if_possible(link := TaskClient(store, team, READ_SECONDS))
    inward = link.inward()
    with store.knowledge.writing() as sql:
        for task in copies.where(sql, "is_own = 0"):
            tables.remove(sql, task.id)
        for task in copies.where(sql, "is_own = 1"):
            task.expires_at = min(task.expires_at, sql.now())
            copies.take_back(sql, task, inward)
        for table in ("source", "forgettings", "redactions", "doubts"):
            sql.run(f"DELETE FROM task_{table}")


def _catch_up_if_possible(link: TaskClient) -> None:
    with suppress(UnavailableError):
        link.send_removals()
        link.catch_up()
