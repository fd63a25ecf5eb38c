"""The kinds of knowledge that are exported, imported, redacted and forgotten with history."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agent_memory.code import archive as code_archive
from agent_memory.core.errors import UserError
from agent_memory.markdown_sync import archive as markdown_archive
from agent_memory.memory import archive as memory_archive
from agent_memory.store.archivable import Archivable, DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Database, Sql
from agent_memory.store.projects import known_projects, record_project
from agent_memory.work import archive as work_archive
from pipeline.errors import BadRecordError
from pipeline.projects import ProjectTest
from pipeline.records import parse
from pipeline.redaction import Redactor

SUBJECTS: list[Archivable] = [memory_archive, markdown_archive, work_archive, code_archive]
RECORD_TYPES = {subject.RECORD_TYPE: subject for subject in SUBJECTS}


class RecordLocation(Struct):
    """The fields that say which project an exported record of any subject belongs to."""

    project: str | None = None
    cwd: str | None = None


def records(sql: Sql, hidden: ProjectTest | None) -> Iterator[dict[str, Any]]:
    """Yield every subject's records for an export, except those of hidden projects."""
    directories = known_projects(sql)
    for subject in SUBJECTS:
        for record in subject.records(sql):
            project = record["project"]
            # The directory lets a seal or an exclusion that names a folder apply elsewhere.
            directory = directories.get(project)
            if not (project and hidden and hidden(project, directory)):
                yield {"type": subject.RECORD_TYPE, **record, "cwd": directory}


def merge(db: Database, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Store an exported record, and return whether it added anything.

    A record that is refused raises BadRecordError, and changes nothing.
    """
    location = parse(record, RecordLocation)
    try:
        with db.writing() as sql:
            if location.project:
                directory = known_projects(sql).get(location.project) or location.cwd
                record_project(sql, location.project, directory)
            return RECORD_TYPES[record["type"]].merge(sql, record, redactor, by)
    except UserError as error:
        raise BadRecordError(redactor.redact(str(error))) from None


def redact(sql: Sql, redactor: Redactor) -> int:
    """Redact all stored knowledge again, and return how many items changed."""
    return sum(subject.redact(sql, redactor) for subject in SUBJECTS)


def plan_delete(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return the id of each item that a request would remove, with a line that describes it."""
    return {
        id: line for subject in SUBJECTS for id, line in subject.plan_delete(sql, request).items()
    }
