"""Adds the team server's sessions to the records from which blame traces lines and commits.

The server is sent times, refs that it gave, and paths in projects that it already has. It answers
with what sessions wrote, so no text of a file or of a commit leaves this machine.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any, TypeVar

from agent_memory.blame.records import StoreRecords
from agent_memory.core.errors import UserError
from agent_memory.recall.commit_hints import Delegation
from agent_memory.recall.explanation import Explained, Explanation
from agent_memory.recall.file_edits import Place
from agent_memory.recall.made_commits import MadeCommit
from agent_memory.recall.writes import Write
from agent_memory.store.context import StoreContext
from agent_memory.team.client.filters import visible_projects
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient
from agent_memory.team.client.seals import may_ask, may_send
from agent_memory.team.protocol import Json
from pipeline.records import parse
from sinks.copies import session_from_json

Record = TypeVar("Record", Write, MadeCommit, Delegation)


class TeamRecords:
    """The `Records` of this machine and the team server together.

    Once the server fails it is not asked again, and `server_error` says why.
    """

    def __init__(self, store: StoreContext, team: TeamClient) -> None:
        self._store = store
        self._team = team
        self._local = StoreRecords(store)
        self._their_refs: set[str] = set()
        self.server_error: UserError | None = None

    def writes_to(self, places: Collection[Place], until: int, limit: int) -> list[Write]:
        own = self._local.writes_to(places, until, limit)
        shared = {project: path for project, path in places if project in self._shared}
        listed = [{"project": project, "path": path} for project, path in shared.items()]
        return self._with_theirs(own, Write, "writes", shared, at=until, places=listed, limit=limit)

    def recent_edits(self, projects: Collection[str], until: int, name: str) -> list[Write]:
        own = self._local.recent_edits(projects, until, name)
        return self._with_theirs(own, Write, "recent_edits", projects, at=until, name=name)

    def recent_shell_writes(self, projects: Collection[str], until: int) -> list[Write]:
        own = self._local.recent_shell_writes(projects, until)
        return self._with_theirs(own, Write, "recent_shell_writes", projects, at=until)

    def recent_commits(self, projects: Collection[str], until: int) -> list[MadeCommit]:
        own = self._local.recent_commits(projects, until)
        return self._with_theirs(own, MadeCommit, "recent_commits", projects, at=until)

    def commits_around(self, at: int) -> list[MadeCommit]:
        return self._local.commits_around(at)

    def lost_folders_with(self, path: str, until: int) -> list[str]:
        return self._local.lost_folders_with(path, until)

    def delegations_at(self, projects: Collection[str], at: int) -> list[Delegation]:
        own = self._local.delegations_at(projects, at)
        return self._with_theirs(own, Delegation, "delegations", projects, at=at)

    def writer_of_subject(self, projects: Collection[str], at: int, subject: str) -> str | None:
        return self._local.writer_of_subject(projects, at, subject)

    def explain(self, refs: Collection[str]) -> dict[str, Explained]:
        explained = self._local.explain(refs)
        if theirs := sorted(self._their_refs.intersection(refs) - explained.keys()):
            for each in self._ask("explain", {"projects": sorted(self._shared), "refs": theirs}):
                session = session_from_json(each["session"])
                explanation = parse(each["explanation"], Explanation)
                explained[each["ref"]] = Explained(session, session.name, explanation)
        return explained

    @cached_property
    def _shared(self) -> set[str]:
        """The projects that the server has, and about which the caller may ask it."""
        store, settings = self._store, self._team.settings
        if not may_ask(store, settings):
            return set()
        try:
            projects = visible_projects(store, self._team.ask("hello"))
        except UserError as error:
            self.server_error = error
            return set()
        return {project for project in projects if may_send(store, settings, project)}

    def _with_theirs(
        self,
        own: list[Record],
        kind: type[Record],
        operation: str,
        projects: Collection[str | None],
        **request: object,
    ) -> list[Record]:
        """Add the server's records to this machine's, which win for a call that is in both."""
        shared = sorted(self._shared.intersection(projects))
        replies = self._ask(operation, {"projects": shared, **request}) if shared else []
        known = {each.ref for each in own}
        theirs = [each for each in (parse(one, kind) for one in replies) if each.ref not in known]
        self._their_refs.update(each.ref for each in theirs)
        return own + theirs

    def _ask(self, operation: str, request: Json) -> list[Any]:
        if self.server_error:
            return []
        try:
            return list(self._team.ask(operation, request, WRITE_SECONDS)["found"])
        except UserError as error:
            self.server_error = error
            return []
