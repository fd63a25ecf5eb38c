"""What sharing, unsharing, forgetting and leaving do to memories and anchors."""

from agent_memory.archive.forget.scrub import scrub_knowledge
from agent_memory.memory import waiting
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.knowledge import removal
from agent_memory.team.client.knowledge.exchange import KnowledgeExchange
from agent_memory.team.client.knowledge.withdrawal import Withdrawal
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import SCOPES


def held(store: StoreContext, share: Share) -> Counts:
    """Count one's own memories and anchors that a share would send."""
    count = "SELECT count(*) FROM {} WHERE project = ? AND owner IS NULL"
    with store.knowledge.reading() as sql:
        [(memories,)] = sql.rows(count.format("memories") + " AND deleted = 0", share.project)
        [(anchors,)] = sql.rows(count.format("anchors"), share.project)
    return +Counts(memory=memories, anchor=anchors)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    """Push and pull until both spaces are up to date, and return what was sent."""
    sent = Counts()
    for scope in SCOPES:
        scope_exchange = KnowledgeExchange(store, team, scope)
        scope_exchange.run()
        sent += scope_exchange.sent
    _scrub(store)
    return sent


def fetch(store: StoreContext, team: TeamClient, share: Share) -> None:
    """Store here every edit that `withdraw` would take off the server."""
    Withdrawal(store, team, share).fetch()


def withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """Take one's memories and anchors in a project off the server, and count them."""
    gone = Withdrawal(store, team, share).remove()
    return +Counts(memory=gone["memories"], anchor=gone["anchors"])


def forget(store: StoreContext, request: DeleteRequest) -> None:
    """Remove the waiting texts that a request covers.

    A stored memory needs nothing here: the change log records its removal.
    """
    if not store.knowledge.exists():
        return
    with store.knowledge.writing() as sql:
        for memory, version in waiting.texts(sql):
            if request.covers(memory.project, version.session, version.at):
                waiting.remove(sql, memory.id)
        waiting.update_conflict_flags(sql)


def leave(store: StoreContext) -> None:
    """Remove what came from teammates, and the record of what was sent."""
    if store.knowledge.exists():
        with store.knowledge.writing() as sql:
            removal.drop_all(sql)
        scrub_knowledge(store.home.knowledge)


def _scrub(store: StoreContext) -> None:
    """Remove from the database file every trace of text that was removed elsewhere."""
    with store.knowledge.reading() as sql:
        due = sql.rows("SELECT scope, seq FROM team_cursors WHERE needs_scrub = 1")
    if due:
        scrub_knowledge(store.home.knowledge)
        with store.knowledge.writing() as sql:
            update = "UPDATE team_cursors SET needs_scrub = 0 WHERE scope = ? AND seq = ?"
            for scope, seq in due:
                sql.run(update, scope, seq)
