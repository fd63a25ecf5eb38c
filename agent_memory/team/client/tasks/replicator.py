"""What sharing, unsharing, forgetting and leaving do to tasks."""

import logging
from contextlib import suppress

from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.settings import Share
from agent_memory.team.client.tasks import copies
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.team.client.tasks.copies import ON_SERVER, FeedPosition
from agent_memory.team.joined import joined_team
from agent_memory.work import tables

_SECONDS = 3 * WRITE_SECONDS
_OWN_IN_SHARE = "scope = ? AND shared_as = ? AND is_own = 1"

log = logging.getLogger(__name__)


def held(store: StoreContext, share: Share) -> Counts:
    """Count the tasks that a share would send, with those that a change of scope would move."""
    with store.knowledge.reading() as sql:
        sent = copies.select(sql, "shared_as = ? AND is_own = 1", share.project)
        return +Counts(task=len(copies.local_tasks(sql, share)) + len(sent))


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    """Hand over the tasks of shared projects, and bring the copies up to date."""
    client = TaskClient(store, team, _SECONDS)
    client.mark_outbound()
    client.push()
    client.catch_up()
    client.push()  # whatever a restored server has turned out to lack
    for id, reason in client.refusals.items():
        log.warning("The team server has not taken %s: %s", id, reason)
    return +Counts(task=client.handed_over)


def fetch(store: StoreContext, team: TeamClient, share: Share) -> None:
    """Bring the copies up to date, and hand over no task."""
    client = TaskClient(store, team, _SECONDS)
    client.push_removals()
    client.catch_up()


def withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """Take the member's tasks in a project off the server, and make them local again.

    A task that a teammate has claimed, or that an open one of theirs waits for, stays.
    """
    client = TaskClient(store, team, _SECONDS)
    client.push_removals()
    client.catch_up()  # with the last receipt, in case that withdrawal was interrupted
    with store.knowledge.writing() as sql:
        FeedPosition.load(sql)._replace(receipt=new_id("receipt")).save(sql)
    request = {"scope": share.scope, "project": share.project}
    withdrawn = None
    while withdrawn is None:  # the server answers None if a task has changed meanwhile
        withdrawn = client.request("withdraw_tasks", request)["withdrawn"]
        client.catch_up()
    with store.knowledge.writing() as sql:
        never_sent = f"{_OWN_IN_SHARE} AND state != ?"
        for task in copies.select(sql, never_sent, share.scope, share.project, ON_SERVER):
            copies.reclaim(sql, task, client.local_names())
    return +Counts(task=withdrawn)


def start_over(store: StoreContext) -> None:
    """Have every copy fetched again, and those of the member's that the server lacks sent."""
    with store.knowledge.writing() as sql:
        FeedPosition.load(sql)._replace(server="").save(sql)


def left_behind(store: StoreContext, share: Share) -> list[str]:
    """Return the ids of the member's tasks that a withdrawal left for a teammate's sake."""
    with store.knowledge.reading() as sql:
        return [task.id for task in copies.select(sql, _OWN_IN_SHARE, share.scope, share.project)]


def forget(store: StoreContext, request: DeleteRequest) -> None:
    """Complete the copies before a `forget`. What it removes from them is queued by a trigger."""
    if team := joined_team(store):
        _catch_up_if_possible(TaskClient(store, team, READ_SECONDS))


def leave(store: StoreContext) -> None:
    """Drop teammates' tasks, and make the member's own local again.

    Their leases end here, since the server still has those.
    """
    team = joined_team(store)
    if not team:
        return
    client = TaskClient(store, team, READ_SECONDS)
    _catch_up_if_possible(client)
    to_local = client.local_names()
    with store.knowledge.writing() as sql:
        for task in copies.select(sql, "is_own = 0"):
            tables.remove(sql, task.id)
        for task in copies.select(sql, "is_own = 1"):
            task.expires_at = min(task.expires_at, sql.now())
            copies.reclaim(sql, task, to_local)
        for table in ("task_source", "task_forgettings", "task_redactions", "task_doubts"):
            sql.run(f"DELETE FROM {table}")


def _catch_up_if_possible(client: TaskClient) -> None:
    with suppress(UnavailableError):
        client.push_removals()
        client.catch_up()
