"""Answers which sessions are behind some lines or commits."""

import os
from typing import NamedTuple

from agent_memory.blame.attribution import Attribution, CreditedLine, credited_sessions
from agent_memory.blame.commits import trace_commit
from agent_memory.blame.lines import LineTracer, Traced
from agent_memory.blame.records import Records
from agent_memory.blame.repository import UNSHALLOW, Commit, Repository
from agent_memory.blame.target import FileVersion, Target, line_range, open_file
from agent_memory.blame.writers import Writers
from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext, projects_at

MAX_COMMITS = 500


class TracedFile(NamedTuple):
    """Some lines of a file, each with what is known of it."""

    root: str
    file: FileVersion
    lines: dict[int, Traced]  # counted from 0
    attribution: Attribution


class Blame:
    """Compares this machine's checkouts with the record of what sessions wrote."""

    def __init__(self, store: StoreContext, records: Records) -> None:
        self._store = store
        self._records = records

    def lines(self, target: Target, revision: str | None = None) -> TracedFile:
        """Trace lines of a file as it is in a revision, or else in the working tree."""
        self._require_checkouts()
        repository, file = open_file(target.path, revision)
        writers = self._writers(repository)
        numbers = line_range(target, file)
        traced = LineTracer(repository, writers).trace(
            file.commit, file.path, file.content, numbers
        )
        commits = list(dict.fromkeys(line.commit for line in traced if line.commit))
        is_cut_off = any(not each.parents and repository.is_cut_off(each) for each in commits)
        lines = dict(zip(numbers, traced, strict=True))
        credited = [CreditedLine(file.path, number, line.credit) for number, line in lines.items()]
        attribution = Attribution(
            sessions=credited_sessions(self._records, credited),
            lines=len(numbers),
            commits=commits,
            notice=f"These lines may be older than their commit. {UNSHALLOW}"
            if is_cut_off
            else None,
        )
        return TracedFile(repository.root, file, lines, attribution)

    def commits(self, directory: str, revisions: str) -> Attribution:
        """Trace a commit or a range, in the checkout that holds a directory."""
        self._require_checkouts()
        repository = Repository(os.path.realpath(directory))
        writers = self._writers(repository)
        commits = repository.commits(revisions)
        if len(commits) > MAX_COMMITS:
            raise UserError(
                f"{revisions} has {len(commits):,} commits. The limit is {MAX_COMMITS}."
            )
        for commit in commits:
            if not commit.parents and repository.is_cut_off(commit):
                problem = f"What {commit.id[:8]} changed is not known without its parent."
                raise UserError(f"{problem} {UNSHALLOW}", "shallow_clone")
        return self._attribute(repository, writers, commits)

    def each_commit(self, repository: Repository, commits: list[Commit]) -> list[Attribution]:
        """Trace some commits one by one."""
        writers = self._writers(repository)
        return [self._attribute(repository, writers, [commit]) for commit in commits]

    def _attribute(
        self, repository: Repository, writers: Writers, commits: list[Commit]
    ) -> Attribution:
        traced = [trace_commit(repository, writers, commit) for commit in commits]
        lines = [line for commit_lines, _ in traced for line in commit_lines]
        makers = [maker for _, maker in traced if maker]
        sessions = credited_sessions(self._records, lines, makers)
        if len(commits) == 1:  # no session is likelier than one that both wrote and committed
            sessions.sort(
                key=lambda each: not (each.lines and any(c.made_by for c in each.changes))
            )
        return Attribution(sessions, len(lines), commits)

    def _require_checkouts(self) -> None:
        if not self._store.storage.is_local:
            raise UserError("Tracing lines needs a checkout, and a team server has none.")

    def _writers(self, repository: Repository) -> Writers:
        """Raises UserError for a checkout that is sealed from the caller, as git would show it."""
        with self._store.reading() as history:
            project, _ = projects_at(repository.root, history)
            aliases = history.aliases()
        if self._store.hidden and self._store.hidden(project, repository.root):
            raise UserError("That checkout's history is not available from here.", "sealed")
        return Writers(repository, self._records, aliases)
