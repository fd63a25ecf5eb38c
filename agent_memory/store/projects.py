"""The projects that knowledge belongs to, and their renaming when a repository gains a remote."""

import re
from collections.abc import Collection
from contextlib import suppress

from agent_memory.store.knowledge import Database, Sql, placeholders
from pipeline.projects import ProjectPatterns, ProjectTest, project_name
from pipeline.refs import session_tag
from sinks.errors import DamagedError, StoreError

# Every table with a `project` column.
PROJECT_TABLES = [
    "anchors",
    "memories",
    "sync_ledger",
    "tasks",
]

_NOT_FOR_A_KEY = re.compile(r"[^\w.-]+")


def project_key(project: str) -> str:
    """Return a project's name as one path segment.

    For example `github.com_acme_shop`, or `shop-k3f9` for a folder with no remote.
    """
    if project.startswith("/"):
        project = f"{project_name(project)}-{session_tag(project)}"
    return _NOT_FOR_A_KEY.sub("_", project)


def record_project(sql: Sql, project: str, directory: str | None = None) -> None:
    """Record a project. Call this with every write of something that belongs to it."""
    sql.run(
        """INSERT INTO projects VALUES (?, ?, ?) ON CONFLICT (project)
           DO UPDATE SET directory = coalesce(excluded.directory, projects.directory)""",
        project,
        project_key(project),
        directory,
    )


def known_projects(sql: Sql) -> dict[str, str | None]:
    """Return each project, with the directory that it was last written from."""
    return dict(sql.rows("SELECT project, directory FROM projects ORDER BY project"))


def hidden_projects(sql: Sql, is_hidden: ProjectTest | None) -> set[str]:
    """Return the known projects that the caller may not see."""
    if not is_hidden:
        return set()
    known = known_projects(sql)
    return {project for project, folder in known.items() if is_hidden(project, folder)}


def matching_projects(sql: Sql, patterns: ProjectPatterns, hidden: ProjectTest | None) -> list[str]:
    """Return the known projects that match the patterns and that the caller may see."""
    known = known_projects(sql).items()
    sealed = hidden_projects(sql, hidden)
    return [each for each, folder in known if each not in sealed and patterns.match(each, folder)]


def projects_of(sql: Sql, ids: Collection[str]) -> set[str]:
    """Return the projects of some memories, tasks and anchors."""
    select = "SELECT project FROM {} WHERE id = ?"
    tables = ("memories", "tasks", "anchors")
    return {p for id in ids for table in tables for (p,) in sql.rows(select.format(table), id)}


def gains_remote(former: str, project: str) -> bool:
    """Return whether `former` is a project named by its folder, and `project` by a remote."""
    return former.startswith("/") and project[:1] not in ("", "/")


def adopt_former_names(db: Database, project: str, root: str) -> None:
    """Move to a project what is stored under its earlier names: its root, or its key alone."""
    names = list({root, project_key(root), project_key(project)} - {project})
    find = f"SELECT project FROM projects WHERE project IN {placeholders(len(names))}"
    has_former = False
    # Every caller passes here, and damaged knowledge must not keep them from history.
    with suppress(DamagedError), db.reading() as sql:
        has_former = bool(sql.rows(find, *names))
    if not has_former:
        return
    with suppress(StoreError), db.writing() as sql:  # nor must a store that is read-only
        for (former,) in sql.rows(find, *names):
            sql.run(
                """UPDATE memories SET name = id || '/' || name
                   WHERE project = ? AND name IN (
                       SELECT name FROM memories WHERE project = ? AND deleted = 0)""",
                former,
                project,
            )
            for table in PROJECT_TABLES:
                sql.run(f"UPDATE {table} SET project = ? WHERE project = ?", project, former)
            sql.run("DELETE FROM projects WHERE project = ?", former)
        record_project(sql, project, root)


def drop_if_empty(sql: Sql, project: str) -> None:
    """Delete a project's row if nothing belongs to it, so that not even its name is left."""
    unused = (f"NOT EXISTS (SELECT 1 FROM {table} WHERE project = ?1)" for table in PROJECT_TABLES)
    sql.run(f"DELETE FROM projects WHERE project = ?1 AND {' AND '.join(unused)}", project)
