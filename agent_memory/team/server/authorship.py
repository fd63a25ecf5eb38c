"""Records who wrote what a member unshares, so that it keeps its author when it is shared again.

The server takes no machine's word for an author. Before it removes a teammate's edit it records a
digest of it, and later credits the teammate only with an edit that has the same digest.
"""

import json
from collections.abc import Iterable

from agent_memory.accounts.credentials import digest
from agent_memory.memory.model import Version
from agent_memory.store.knowledge import Database
from agent_memory.work.identity import member_identity, without_label
from agent_memory.work.model import Event, Iteration
from agent_memory.work.snapshot import TaskSnapshot


class Authorship:
    """The record of authors, for one member who unshares or shares again."""

    def __init__(self, accounts: Database, member: str) -> None:
        self._accounts = accounts
        self._member = member

    def record_versions(self, versions: Iterable[tuple[str, Version]]) -> None:
        """Record the teammates' among these versions, each given with its memory's id."""
        self._record(
            (_digest_of_version(id, version), version.author)
            for id, version in versions
            if version.author and version.author != self._member
        )

    def record_tasks(self, tasks: Iterable[TaskSnapshot]) -> None:
        """Record teammates' events and iterations in these tasks."""
        authors: list[tuple[str, str]] = []
        for snapshot in tasks:
            id = snapshot.task.id
            authors += [(_digest_of_event(id, each), each.identity) for each in snapshot.events]
            authors += [
                (_digest_of_iteration(id, each), each.owner) for each in snapshot.iterations
            ]
        own = member_identity(self._member)
        self._record((key, author) for key, author in authors if without_label(author) != own)

    def author_of(self, id: str, version: Version) -> str:
        """Return the teammate who is known to have written a version, or else the member."""
        if not version.author:
            return self._member
        return self._recorded_author(_digest_of_version(id, version)) or self._member

    def with_authors(self, snapshot: TaskSnapshot) -> TaskSnapshot:
        """Return a task in which what teammates are known to have done has their names again."""
        id = snapshot.task.id
        events = [
            each._replace(
                identity=self._recorded_author(_digest_of_event(id, each)) or each.identity
            )
            for each in snapshot.events
        ]
        iterations = [
            each._replace(owner=self._recorded_author(_digest_of_iteration(id, each)) or each.owner)
            for each in snapshot.iterations
        ]
        return snapshot._replace(events=events, iterations=iterations)

    def _record(self, authors: Iterable[tuple[str, str]]) -> None:
        if rows := list(authors):
            with self._accounts.writing() as sql:
                insert = "INSERT INTO withdrawn_authors VALUES (?, ?) ON CONFLICT DO NOTHING"
                for key, author in rows:
                    sql.run(insert, key, author)

    def _recorded_author(self, digest: str) -> str | None:
        with self._accounts.reading() as sql:
            found = sql.rows("SELECT author FROM withdrawn_authors WHERE digest = ?", digest)
        return next((str(author) for (author,) in found), None)


def _digest_of_version(id: str, version: Version) -> str:
    """Return a version's digest, without the path, links and session, which may change.

    The stamp is random and leaves the server with the text, so the digest cannot confirm a guess at
    the text.
    """
    return _digest(
        id, version.stamp, version.at, version.action, version.agent, version.type, version.text
    )


def _digest_of_event(id: str, event: Event) -> str:
    """Return an event's digest, without the number and identities, which change in transit."""
    details = {name: value for name, value in event.details.items() if name != "from"}
    return _digest(id, event._replace(number=0, identity="", details=details))


def _digest_of_iteration(id: str, iteration: Iteration) -> str:
    return _digest(id, iteration._replace(number=0, owner=""))


def _digest(*fields: object) -> str:
    return digest(json.dumps(fields, sort_keys=True))
