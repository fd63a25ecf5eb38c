"""The sessions that a person chooses from when they give no id, and a preview of each."""

from dataclasses import dataclass
from functools import cached_property

from agent_memory.core.query import MAX_QUERY_CHARS
from agent_memory.recall.recap import ALL_TIME, SessionRecap, session_recap
from agent_memory.recall.search import Hit
from agent_memory.recall.service import Filters, SearchService
from agent_memory.store.context import StoreContext
from pipeline.projects import project_name
from sinks.rows import SessionRow

LATEST_SESSIONS = 300  # older ones are found by what was said in them
_HITS = 60


@dataclass(frozen=True)
class Choice:
    """A session that can be chosen."""

    session: SessionRow
    title: str
    hit: Hit | None = None  # the best match, if it was found by what was said in it

    @property
    def id(self) -> str:
        """The ref of the match, or else the session's name. Commands take either."""
        return self.hit.ref if self.hit else self.session.name


class SessionChoices:
    """Finds this machine's sessions as the person types. It never waits for a model or a server."""

    def __init__(self, store: StoreContext) -> None:
        self._store = store
        self._service = SearchService(store)

    @cached_property
    def _latest(self) -> list[Choice]:
        listed = self._service.list_sessions(Filters(), LATEST_SESSIONS)
        return [Choice(each.session, each.title) for each in listed]

    def matching(self, text: str) -> list[Choice]:
        """Return the sessions whose title, project, branch or id has every word, newest first.

        Those in which the words were said follow, best first.
        """
        words = text.casefold().split()
        found = {
            choice.session.id: choice
            for choice in self._latest
            if all(word in _description(choice) for word in words)
        }
        if words:
            query = self._service.complete_query(text[: MAX_QUERY_CHARS // 2], Filters())
            results = self._service.search(query, Filters(), "keyword", _HITS, memories=False)
            with self._store.reading() as history:
                for hit in results.hits:
                    if hit.session.id not in found:
                        found[hit.session.id] = Choice(hit.session, history.title(hit.session), hit)
        return list(found.values())

    def preview(self, choice: Choice) -> SessionRecap | None:
        """Return what the session was asked, concluded and changed, if it has a message."""
        with self._store.reading() as history:
            return session_recap(history, choice.session, ALL_TIME)


def _description(choice: Choice) -> str:
    session = choice.session
    parts = (choice.title, project_name(session.project or ""), session.branch or "", session.name)
    return " ".join(parts).casefold()
