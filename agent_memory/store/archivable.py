"""The protocol by which each kind of knowledge is exported, imported, redacted and forgotten."""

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
        """Return whether the request removes what was written in that project, session and time."""
        if self.id or self.until is None:
            return session in self.sessions
        is_in_projects = self.projects is None or project in self.projects
        is_in_range = (self.since or 0) <= at < self.until
        return session in self.sessions or (is_in_projects and is_in_range)


class Archivable(Protocol):
    """What the `archive` module of a subject (memory, work, code or Markdown sync) provides."""

    RECORD_TYPE: str  # of its records in an export, each of which has `id` and `project`

    def records(self, sql: Sql) -> Iterator[dict[str, Any]]:
        """Yield the subject's records for an export."""

    def merge(self, sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
        """Store an exported record, and return whether it added anything.

        Raises BadRecordError or UserError for a record that is refused.
        """

    def redact(self, sql: Sql, redactor: Redactor) -> int:
        """Redact the stored items again, and return how many changed."""

    def plan_delete(self, sql: Sql, request: DeleteRequest) -> dict[str, str]:
        """Return the id of each item that a request would remove, with a line to show for it."""

    def forget(self, sql: Sql, ids: Collection[str]) -> None:
        """Remove the items with these ids.

        The ids are those of every subject, so that what points at another's item can go too.
        """
