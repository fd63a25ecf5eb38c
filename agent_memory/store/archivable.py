"""What each subject does for `export`, `import`, `redact --rescan` and `forget`."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Protocol

from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from pipeline.redaction import Redactor


class DeleteRequest(NamedTuple):
    """What `forget` was asked for: an id, some sessions, or projects and a time."""

    id: str | None = None
    sessions: Collection[str] = ()
    projects: Collection[str] | None = None  # None for all
    since: int | None = None
    until: int | None = None

    def covers(self, project: str | None, session: str | None, at: int) -> bool:
        """Whether something that was written there and then goes."""
        if self.id or self.until is None:
            return session in self.sessions
        is_there = self.projects is None or project in self.projects
        return session in self.sessions or (is_there and (self.since or 0) <= at < self.until)


class Archivable(Protocol):
    """A module."""

    RECORD_TYPE: str  # of its records in an export, each of which has `id` and `project`

    def records(self, sql: Sql) -> Iterator[dict[str, Any]]: ...

    def merge(self, sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
        """Whether the record added anything. Raises BadRecordError or UserError."""

    def redact(self, sql: Sql, redactor: Redactor) -> int:
        """Returns how many of its things changed."""

    def doomed(self, sql: Sql, request: DeleteRequest) -> dict[str, str]:
        """What would go: each id, with a line to show."""

    def forget(self, sql: Sql, ids: Collection[str]) -> None:
        """Is given the ids of every subject, so that it can drop what points at them too."""
