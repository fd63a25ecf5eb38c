"""Memories and anchors as a `Part`."""

from agent_memory.archive.scrub import scrub_knowledge
from agent_memory.store.archivable import Forgetting
from agent_memory.store.context import Shelf
from agent_memory.team.client.http import Team
from agent_memory.team.client.knowledge import conflicts, removal
from agent_memory.team.client.knowledge.rounds import Rounds
from agent_memory.team.client.knowledge.withdrawal import Withdrawal
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import SCOPES


def held(shelf: Shelf, share: Share) -> Counts:
    count = "SELECT count(*) FROM {} WHERE project = ? AND owner IS NULL"
    with shelf.knowledge.reading() as sql:
        [(memories,)] = sql.rows(count.format("memories") + " AND deleted = 0", share.project)
        [(anchors,)] = sql.rows(count.format("anchors"), share.project)
    return +Counts(memory=memories, anchor=anchors)


def exchange(shelf: Shelf, team: Team) -> Counts:
    sent = Counts()
    for scope in SCOPES:
        (rounds := Rounds(shelf, team, scope)).run()
        sent += rounds.sent
    _scrub(shelf)
    return sent


def fetch(shelf: Shelf, team: Team, share: Share) -> None:
    Withdrawal(shelf, team, share).fetch()


def withdraw(shelf: Shelf, team: Team, share: Share) -> Counts:
    gone = Withdrawal(shelf, team, share).remove()
    return +Counts(memory=gone["memories"], anchor=gone["anchors"])


def forget(shelf: Shelf, request: Forgetting) -> None:
    """What is stored is noted as it goes. This is for the texts that wait in a conflict."""
    if not shelf.knowledge.exists():
        return
    with shelf.knowledge.writing() as sql:
        for memory, version, *_ in conflicts.waiting(sql):
            if request.covers(memory.project, version.session, version.at):
                conflicts.release(sql, memory.id)
        conflicts.mark(sql)


def leave(shelf: Shelf) -> None:
    if shelf.knowledge.exists():
        with shelf.knowledge.writing() as sql:
            removal.drop_all(sql)
        scrub_knowledge(shelf.home.knowledge)


def _scrub(shelf: Shelf) -> None:
    """What was taken back elsewhere leaves no trace in the file here either."""
    with shelf.knowledge.reading() as sql:
        due = sql.rows("SELECT scope, seq FROM team_cursors WHERE needs_scrub = 1")
    if due:
        scrub_knowledge(shelf.home.knowledge)
        with shelf.knowledge.writing() as sql:
            for each in due:
                sql.run(
                    "UPDATE team_cursors SET needs_scrub = 0 WHERE scope = ? AND seq = ?", *each
                )
