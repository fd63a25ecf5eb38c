"""What is kept beside history, and so is exported, imported, redacted and forgotten with it."""

from collections.abc import Iterator
from typing import Any

from agent_memory.code import archive as code
from agent_memory.core.errors import UserError
from agent_memory.markdown_sync import archive as sync
from agent_memory.memory import archive as memory
from agent_memory.store.archivable import Archivable
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Database, Sql
from agent_memory.store.projects import known_projects, record_project
from agent_memory.work import archive as work
from pipeline.errors import BadRecordError
from pipeline.projects import ProjectTest
from pipeline.redaction import Redactor
from sources.fields import text_field

SUBJECTS: list[Archivable] = [
    memory,
    sync,
    work,
    code,
]
RECORD_TYPES = {subject.RECORD_TYPE: subject for subject in SUBJECTS}


def records(sql: Sql, hidden: ProjectTest | None) -> Iterator[dict[str, Any]]:
    """Yield every subject's records, less those of hidden projects."""
    directories = known_projects(sql)
    for subject in SUBJECTS:
        for record in subject.records(sql):
            # The directory lets a seal or an exclusion that names a folder apply elsewhere.
            project, directory = record["project"], directories.get(record["project"])
            if not (project and hidden and hidden(project, directory)):
                yield {"type": subject.RECORD_TYPE, **record, "cwd": directory}


def merge(db: Database, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Whether it added anything. A record that is refused changes nothing."""
    project, directory = text_field(record, "project"), text_field(record, "cwd")
    try:
        with db.writing() as sql:
            if project:
                record_project(sql, project, known_projects(sql).get(project) or directory)
            return RECORD_TYPES[record["type"]].merge(sql, record, redactor, by)
    except UserError as error:
        raise BadRecordError(redactor.redact(str(error))) from None


def redact(sql: Sql, redactor: Redactor) -> int:
    return sum(subject.redact(sql, redactor) for subject in SUBJECTS)
