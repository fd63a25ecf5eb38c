"""The use cases that read history: search, list, blame, replay, handoff and resume."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from agent_memory.app.named_day import search_named_day
from agent_memory.app.task_search import with_tasks
from agent_memory.core.errors import UserError
from agent_memory.memory.model import names_a_memory
from agent_memory.recall.latest import LAST, latest_session
from agent_memory.recall.memory_hits import memory_source
from agent_memory.recall.replay import Page, Span
from agent_memory.recall.search import Mode, Results
from agent_memory.recall.service import Filters, ListedSession, SearchService, find
from agent_memory.recall.tools.places import Place, search_in
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from agent_memory.work.model import ID_PREFIX as TASK_PREFIX
from sinks.rows import SessionRow

if TYPE_CHECKING:
    from agent_memory.recall.blame import BlamedSession
    from agent_memory.recall.resume import ResumeCommand
    from agent_memory.team.client.http import TeamClient
    from agent_memory.team.client.search import TeamSearch


def open_history(store: StoreContext, local: bool = False) -> "HistoryQueries":
    """Return the history that a command or a tool call reads. `local` leaves out the team's."""
    service = SearchService(store)
    team = None if local else joined_team(store)
    if not team:
        return HistoryQueries(store, service, team_search=None)
    from agent_memory.team.client.search import TeamSearch  # a machine in no team never loads it

    return HistoryQueries(store, service, TeamSearch(store, service, team))


class HistoryQueries:
    """Answers from this machine's `SearchService` or, in a team, from the wrapper around it."""

    def __init__(
        self, store: StoreContext, local: SearchService, team_search: "TeamSearch | None"
    ) -> None:
        self.store = store
        self._local = local
        self._team_search = team_search
        self._service = team_search or local

    @cached_property
    def _team(self) -> "TeamClient | None":
        """The team that this machine has joined, even if its history is left out."""
        return joined_team(self.store)

    @property
    def notice(self) -> str | None:
        """A sentence that says why the last result lacks the team's part, if it does."""
        return self._team_search.notice if self._team_search else None

    def team_error_json(self) -> dict[str, object]:
        """Return the JSON fields that say why the team server did not answer, if it did not."""
        error = self._team_search.server_error if self._team_search else None
        return {"notice": self.notice, "team_error": error.code} if error else {}

    def has_history(self) -> bool:
        """Return whether anything was captured here, or there is a team that may have some."""
        return self.store.home.history.exists() or self._team is not None

    def author(self, session: SessionRow) -> str | None:
        """Return the member who ran a session, or None outside a team."""
        if session.author or not self._team:
            return session.author
        return self._team.settings.member or None

    def is_own(self, session: SessionRow) -> bool:
        """Return whether this is the session that is calling."""
        return session.name == self.store.privacy.audience.session

    def session_json(self, session: SessionRow, title: str, messages: int) -> dict[str, object]:
        """Return a session as `--json` output shows it."""
        described = self._local.session_to_json(session, title, messages)
        return described | {"author": self.author(session)}

    def search(
        self,
        text: str,
        filters: Filters,
        mode: Mode,
        limit: int,
        place: Place = "messages",
        scan: bool = False,
    ) -> Results:
        """Return the best `limit` of turns and memories. `scan` implies a search of tool use.

        Messages are from one day if the text names one. In tool use, a date is only text.
        """

        def search(text: str, filters: Filters) -> Results:
            return self._service.search(text, filters, mode, limit)

        results = search_in(
            "tools" if scan and place == "messages" else place,
            text,
            filters,
            limit,
            search_messages=lambda: search_named_day(self.store, search, text, filters, limit),
            search_tools=lambda: self._service.search_tools(text, filters, limit, scan),
        )
        if mode != "semantic" and place != "tools" and not scan:
            results = with_tasks(self.store, results, text, filters)
        hits = [
            replace(hit, is_own=True) if self.is_own(hit.session) else hit for hit in results.hits
        ]
        return replace(results, hits=hits)

    def titles(self, sessions: Iterable[SessionRow]) -> dict[str, str]:
        """Return the sessions' titles by name. One from the team server brings its own."""
        titles = {session.name: session.title or "" for session in sessions}
        with self.store.reading() as history:
            here = history.sessions(f"name {history.sql.among}", list(titles))
            return titles | {session.name: history.title(session) for session in here}

    def complete_query(self, text: str, filters: Filters) -> str:
        """Finish the last word of a query that is being typed, from this machine's history."""
        return self._local.complete_query(text, filters)

    def recent(
        self, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[ListedSession]:
        """Return the sessions that pass the filters, newest first."""
        return self._service.list_sessions(filters, limit, subagents)

    def blame(self, filters: Filters, limit: int) -> list["BlamedSession"]:
        """Return the sessions that changed `filters.file`, newest first."""
        return self._service.blame(filters, limit)

    def source_of(self, id: str) -> str:
        """Return the session that `last` names, or where a memory came from. Other ids stay."""
        if id.strip() == LAST:
            return latest_session(self.store).name
        if id.strip().startswith(f"{TASK_PREFIX}_"):
            raise UserError(
                "That is a task. `work` show_task has its history, with refs to replay."
            )
        if not names_a_memory(id):
            return id
        return memory_source(self.store, id, may_be_elsewhere=self._team is not None)

    def page(self, id: str, span: Span) -> AbstractContextManager[Page]:
        """Open a page of the session that an id or a ref names, or that a memory came from."""
        return self._service.page(self.source_of(id), span)

    def brief(self, id: str, tokens: int) -> tuple[SessionRow, str]:
        """Return the session that an id or a ref names, and its handoff brief."""
        return self._service.brief(id, tokens)

    def elsewhere(self, id: str) -> SessionRow | None:
        """Return the session, if it is not on this machine but the team server has it."""
        return self._team_search.elsewhere(id) if self._team_search else None

    def resume_command(self, id: str) -> "ResumeCommand":
        """Return the command that reopens a session, which must be from this machine."""
        from agent_memory.recall import resume  # it imports every source

        if theirs := self.elsewhere(id):
            why = f"This session is {theirs.author}'s, from another machine."
            raise resume.cannot_reopen(theirs, f"{why} {resume.restore_hint(theirs)}")
        with self.store.reading() as history:
            session, _ = find(history, id)
            return resume.resume_command(history, session)
