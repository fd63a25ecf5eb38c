"""What the command line and MCP read: one store or, on a member's machine, the team's too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.recall import handoff
from agent_memory.recall.blame import BlamedSession
from agent_memory.recall.replay import Page, Span, page
from agent_memory.recall.search import Mode, Results
from agent_memory.recall.service import Filters, SearchService, find
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from sinks.rows import SessionRow


class ListedSession(NamedTuple):
    session: SessionRow
    name: str  # its id, perhaps cut short
    title: str
    messages: int


class Reader:
    """For one command or call."""

    def __init__(self, store: StoreContext) -> None:
        self.store = store
        self.missed: UserError | None = None  # why the last result lacks the team's part

    @property
    def notice(self) -> str | None:
        return f"{self.missed} These results are from this machine alone." if self.missed else None

    @property
    def remarks(self) -> dict[str, object]:
        """The same, for JSON."""
        return {"notice": self.notice, "team_error": self.missed.code} if self.missed else {}

    def author(self, session: SessionRow) -> str | None:
        return session.author

    def search(self, text: str, filters: Filters, mode: Mode, limit: int) -> Results:
        return SearchService(self.store).search(text, filters, mode, limit)

    def recent(
        self, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[ListedSession]:
        with self.store.reading() as history:
            return [
                ListedSession(s, history.short_name(s), history.title(s), history.message_count(s))
                for s in SearchService(self.store).recent(history, filters, limit, subagents)
            ]

    def blame(self, filters: Filters, limit: int) -> list[BlamedSession]:
        with self.store.reading() as history:
            return SearchService(self.store).blame(history, filters, limit)

    @contextmanager
    def page(self, id: str, span: Span) -> Iterator[Page]:
        with self.store.reading() as history:
            yield page(history, id, span)

    def brief(self, id: str, tokens: int) -> tuple[SessionRow, str]:
        with self.store.reading() as history:
            session, _ = find(history, id)
            return session, handoff.brief(history, session, tokens)

    def elsewhere(self, id: str) -> SessionRow | None:
        """The session, if it is not on this machine but the team server has it."""
        return None


def reader_of(store: StoreContext, local: bool = False) -> Reader:
    if not (team := joined_team(store)):
        return Reader(store)
    # A machine in no team need not load these.
    from agent_memory.team.client.seals import may_ask
    from agent_memory.team.client.search import OwnReader, SealedReader, TeamReader

    if not (local or may_ask(store, team.settings)):
        return SealedReader(store, team)
    return (OwnReader if local else TeamReader)(store, team)
