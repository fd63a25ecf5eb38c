"""What blame asks of the history, which is this machine's and perhaps a team server's too.

No question holds any of a file's text. The answers are compared with it on the asker's machine.
"""

from collections.abc import Collection
from typing import Protocol

from agent_memory.recall import commit_hints, lost_folders, made_commits, writes
from agent_memory.recall.commit_hints import Delegation
from agent_memory.recall.explanation import Explained, explain
from agent_memory.recall.file_edits import Place
from agent_memory.recall.made_commits import MadeCommit
from agent_memory.recall.writes import Write
from agent_memory.store.context import StoreContext


class Records(Protocol):
    """The record of what sessions wrote and committed."""

    def writes_to(self, places: Collection[Place], until: int, limit: int) -> list[Write]:
        """Return what the last `limit` calls of edit tools up to a time wrote to one file."""

    def recent_edits(self, projects: Collection[str], until: int, name: str) -> list[Write]:
        """Return what the last calls of edit tools wrote to paths that contain `name`."""

    def recent_shell_writes(self, projects: Collection[str], until: int) -> list[Write]:
        """Return what the last shell commands up to a time wrote."""

    def recent_commits(self, projects: Collection[str], until: int) -> list[MadeCommit]:
        """Return the last commits that sessions made up to a time."""

    def commits_around(self, at: int) -> list[MadeCommit]:
        """Return the last commits of this machine's sessions that were active at a time."""

    def lost_folders_with(self, path: str, until: int) -> list[str]:
        """Return the projects that are a folder which has gone, and in which a path was edited."""

    def delegations_at(self, projects: Collection[str], at: int) -> list[Delegation]:
        """Return the tasks that sub-agents with no transcript had at a time, or just before."""

    def writer_of_subject(self, projects: Collection[str], at: int, subject: str) -> str | None:
        """Return the ref of a turn on this machine in which an agent wrote a commit's subject."""

    def explain(self, refs: Collection[str]) -> dict[str, Explained]:
        """Return the conversation around each of these calls. One that is gone is left out."""


class StoreRecords:
    """The `Records` of one store."""

    def __init__(self, store: StoreContext) -> None:
        self._store = store

    def writes_to(self, places: Collection[Place], until: int, limit: int) -> list[Write]:
        with self._store.reading() as history:
            return writes.writes_to(history, places, until, limit)

    def recent_edits(self, projects: Collection[str], until: int, name: str) -> list[Write]:
        with self._store.reading() as history:
            return writes.recent_edits(history, projects, until, name)

    def recent_shell_writes(self, projects: Collection[str], until: int) -> list[Write]:
        is_local = self._store.storage.is_local
        with self._store.reading() as history:
            return writes.recent_shell_writes(history, projects, until, is_local)

    def delegations_at(self, projects: Collection[str], at: int) -> list[Delegation]:
        with self._store.reading() as history:
            return commit_hints.delegations_at(history, projects, at)

    def writer_of_subject(self, projects: Collection[str], at: int, subject: str) -> str | None:
        with self._store.reading() as history:
            return commit_hints.writer_of_subject(history, projects, at, subject)

    def recent_commits(self, projects: Collection[str], until: int) -> list[MadeCommit]:
        with self._store.reading() as history:
            return made_commits.recent_commits(history, projects, until)

    def commits_around(self, at: int) -> list[MadeCommit]:
        with self._store.reading() as history:
            return made_commits.commits_around(history, at)

    def lost_folders_with(self, path: str, until: int) -> list[str]:
        with self._store.reading() as history:
            return lost_folders.lost_folders_with(history, path, until)

    def explain(self, refs: Collection[str]) -> dict[str, Explained]:
        with self._store.reading() as history:
            return explain(history, refs)
