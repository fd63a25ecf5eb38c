"""Memories and anchors as a `Part`."""

from agent_memory.archive.scrub import scrub_knowledge
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.knowledge import conflicts, removal
from agent_memory.team.client.knowledge.rounds import Rounds
from agent_memory.team.client.knowledge.withdrawal import Withdrawal
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import SCOPES


def held(store: StoreContext, share: Share) -> Counts:
    count = "SELECT count(*) FROM {} WHERE project = ? AND owner IS NULL"
    with store.knowledge.reading() as sql:
        [(memories,)] = sql.rows(count.format("memories") + " AND deleted = 0", share.project)
        [(anchors,)] = sql.rows(count.format("anchors"), share.project)
    return +Counts(memory=memories, anchor=anchors)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    sent = Counts()
    for scope in SCOPES:
        (rounds := Rounds(store, team, scope)).run()
        sent += rounds.sent
    _scrub(store)
    return sent


def fetch(store: StoreContext, team: TeamClient, share: Share) -> None:
    Withdrawal(store, team, share).fetch()


def withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    gone = Withdrawal(store, team, share).remove()
    return +Counts(memory=gone["memories"], anchor=gone["anchors"])


def forget(store: StoreContext, request: DeleteRequest) -> None:
    """What is stored is noted as it goes. This is for the texts that wait in a conflict."""
    if not store.knowledge.exists():
        return
    with store.knowledge.writing() as sql:
        for memory, version, *_ in conflicts.waiting(sql):
            if request.covers(memory.project, version.session, version.at):
                conflicts.release(sql, memory.id)
        conflicts.mark(sql)


def leave(store: StoreContext) -> None:
    if store.knowledge.exists():
        with store.knowledge.writing() as sql:
            removal.drop_all(sql)
        scrub_knowledge(store.home.knowledge)


def _scrub(store: StoreContext) -> None:
    """What was taken back elsewhere leaves no trace in the file here either."""
    with store.knowledge.reading() as sql:
        due = sql.rows("SELECT scope, seq FROM team_cursors WHERE needs_scrub = 1")
    if due:
        scrub_knowledge(store.home.knowledge)
        with store.knowledge.writing() as sql:
            for each in due:
                sql.run(
                    "UPDATE team_cursors SET needs_scrub = 0 WHERE scope = ? AND seq = ?", *each
                )
