"""The use cases behind the viewer's pages for a file, and for a session's files and commits."""

import os
from contextlib import suppress
from typing import NamedTuple

from agent_memory.app.blame import BlameQueries
from agent_memory.blame.records import StoreRecords
from agent_memory.blame.repository import Repository
from agent_memory.blame.service import Blame, TracedFile
from agent_memory.blame.target import Target, open_file
from agent_memory.core.errors import UserError
from agent_memory.recall.made_commits import commits_made_by
from agent_memory.recall.shell_edits import edits_by
from agent_memory.store.context import StoreContext, projects_at
from pipeline.projects import checkout_of
from sinks.history import History
from sinks.rows import SessionRow

MAX_TRACED_COMMITS = 15


class ChangedFile(NamedTuple):
    """A file that a session changed."""

    path: str
    here: str | None  # its absolute path, if a checkout on this machine has it


class SessionCommit(NamedTuple):
    """A commit that a session made, or that holds lines which it wrote."""

    id: str  # perhaps only its start, and empty if git printed none
    subject: str
    at: int
    ref: str  # of the `git commit`, or of the call that wrote the most lines
    is_made: bool
    lines: tuple[int, int] | None = None  # the session's and all, if a checkout has the commit


def session_changes(
    store: StoreContext, session: SessionRow
) -> tuple[list[ChangedFile], list[SessionCommit]]:
    """Return the files that a session and its sub-agents changed, and its commits, oldest first."""
    with store.reading() as history:
        family = history.with_subagents([session])
        root = _checkout(history, session) if store.storage.is_local else None
        paths = _changed_paths(history, family, store.storage.is_local)
        made = commits_made_by(history, session)
    commits = [SessionCommit(each.id, each.subject, each.at, each.ref, True) for each in made]
    if root and paths:
        with suppress(UserError):  # the history still answers if git cannot
            traced = _commits_with_lines(store, family, Repository(root), paths)
            refs = {commit.ref for commit in traced if commit.is_made}
            commits = traced + [commit for commit in commits if commit.ref not in refs]
    here = {path: os.path.join(root, path) for path in paths} if root else {}
    files = [
        ChangedFile(path, here[path] if os.path.isfile(here.get(path, "")) else None)
        for path in paths
    ]
    return files, sorted(commits, key=lambda commit: commit.at)


def traced_page(
    store: StoreContext, path: str, revision: str | None, skip: int, size: int
) -> TracedFile:
    """Trace a page of a file's lines.

    Only a file that git does not ignore, in a project that has sessions, may be shown.
    """
    absolute = os.path.realpath(path) if "\0" not in path else ""
    root = checkout_of(absolute) if store.storage.is_local else None
    with store.reading() as history:
        projects = {project for project, _ in history.places()}
        if not (root and projects_at(root, history)[0] in projects):
            raise UserError("That is not in the checkout of a captured project.", "not_found")
    repository, file = open_file(absolute, revision)
    if not file.commit and file.path not in repository.files():
        raise UserError("Git ignores that file, so it is not shown.", "not_found")
    last = min(skip + size, len(file.lines))
    target = Target(absolute, skip + 1, last) if skip or last else Target(absolute)
    return BlameQueries(store, local=True).lines(target, revision)


def _checkout(history: History, session: SessionRow) -> str | None:
    """Return the session's checkout or, if that is gone, the latest one of its project."""
    folders = (session.cwd, history.directories().get(session.project or ""))
    return next((checkout_of(each) for each in folders if each and os.path.isdir(each)), None)


def _changed_paths(history: History, family: list[SessionRow], is_local: bool) -> list[str]:
    """Return the paths within their project that some sessions changed, in order."""
    effects = history.effects.of(session.id for session in family)
    paths = {
        effect.target
        for effect in effects
        if effect.action == "edit" and not (effect.project or history.effects.has_failed(effect))
    }
    runs = [effect for effect in effects if effect.action == "run"]
    by_shell = edits_by(history, runs, is_local)
    paths |= {edit.path for edit, _ in by_shell if edit.project == edit.session.project}
    return sorted(path for path in paths if not (os.path.isabs(path) or path.startswith("..")))


def _commits_with_lines(
    store: StoreContext, family: list[SessionRow], repository: Repository, paths: list[str]
) -> list[SessionCommit]:
    """Return those of the first commits to some files that these sessions are behind."""
    names = {session.name for session in family}
    began = min(session.started_at or 0 for session in family)
    candidates = repository.commits_to(paths, began, MAX_TRACED_COMMITS)
    found = []
    for attribution in Blame(store, StoreRecords(store)).each_commit(repository, candidates):
        [commit] = attribution.commits
        if own := [each for each in attribution.sessions if each.session.name in names]:
            changes = [change for each in own for change in each.changes]
            made_by = next((change.made_by for change in changes if change.made_by), None)
            found.append(
                SessionCommit(
                    id=commit.id,
                    subject=commit.subject,
                    at=commit.authored_at,
                    ref=made_by or changes[0].ref,
                    is_made=bool(made_by),
                    lines=(sum(each.lines for each in own), attribution.lines),
                )
            )
    return found
