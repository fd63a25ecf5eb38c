"""The search service: searches, lists and replays the sessions and memories of one store."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from json import JSONDecodeError
from typing import TYPE_CHECKING, Literal, NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.core.times import local_time, parse_range, rfc3339
from agent_memory.memory import search as memory_search
from agent_memory.recall import spelling, weak
from agent_memory.recall.file_edits import Edit, FileQuery, edits_of
from agent_memory.recall.memory_hits import MemoryFilter, memory_hits
from agent_memory.recall.own_context import turns_in_context
from agent_memory.recall.ranking import MEANING_WEIGHT
from agent_memory.recall.replay import Page, Span, select_page
from agent_memory.recall.search import Mode, Results, Search, unembedded_notice
from agent_memory.recall.tools.search import ToolSearch
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import matching_projects
from pipeline.projects import ProjectPatterns, project_name
from pipeline.refs import parse_ref
from pipeline.text import storable
from sinks.errors import DamagedError
from sinks.history import History
from sinks.index import MessageIndex, Selection
from sinks.rows import SessionRow, TurnRow

# A keyword search and a list of sessions start faster without these, so methods import them.
if TYPE_CHECKING:
    from agent_memory.recall.blame import BlamedSession
    from agent_memory.recall.semantic import EmbedderCache

MAX_HITS = 10_000
SERVER_SCAN_SECONDS = 4.0  # how long a team server scans one space
_WITHOUT_MEMORIES = "knowledge.db is damaged, so memories are left out. Run `agent-memory repair`."
_CANDIDATES_SHOWN = 10
_CHUNKS_AT_ONCE = 64


class NotInStoreError(UserError):
    """An id or a filter names nothing in this store, though another store may have it."""


@dataclass(frozen=True)
class Filters:
    """What a search or a list is limited to, as the user typed it."""

    project: str | None = None
    agent: str | None = None
    branch: str | None = None
    role: Literal["user", "assistant", "memory"] | None = None
    session: str | None = None
    file: str | FileQuery | None = None
    since: str | None = None
    until: str | None = None

    @property
    def allows_memories(self) -> bool:
        """Whether a memory could pass. A memory has no branch, and changes no file."""
        return self.role in (None, "memory") and not (self.branch or self.file)


class ListedSession(NamedTuple):
    """A session as a list shows it."""

    session: SessionRow
    name: str  # its id, perhaps cut short
    title: str
    messages: int


class _LoadedModels:
    """Keeps the embedding model and the vectors in memory between searches."""

    generation = -1
    embedder: "EmbedderCache | None" = None


class SearchService:
    """Reads one store for a caller. It is cheap to create, as the store keeps the model loaded."""

    def __init__(self, store: StoreContext, own_session: str | None = None) -> None:
        """`own_session` names the caller's session, if the store's audience does not."""
        self._store = store
        self._own_session = own_session or store.privacy.audience.session

    @property
    def _embedder(self) -> "EmbedderCache":
        """The store's loaded model and vectors, which are dropped if its database is replaced."""
        from agent_memory.recall.semantic import EmbedderCache

        loaded = self._store.cached(_LoadedModels)
        generation = self._store.storage.generation
        if loaded.embedder is None or loaded.generation != generation:
            loaded.generation = generation
            loaded.embedder = EmbedderCache(self._store.home, self._store.shares_model)
        return loaded.embedder

    def prepare_model(self) -> None:
        """Start to load the embedding model for a search that is to come, without waiting."""
        embedding = self._store.config.embedding
        if embedding.enabled and not embedding.missing_library:
            with self._store.reading() as history:
                self._embedder.prepare(history.index(Selection()))

    def search(
        self,
        text: str,
        filters: Filters,
        mode: Mode = "hybrid",
        limit: int = 10,
        memories: bool = True,
    ) -> Results:
        """Return the best `limit` of turns and, unless `memories` is false, memories.

        Without the embedding model it searches by keyword, and the result's notice says so.
        """
        with self._store.reading() as history:
            index = history.index(self._selection(history, filters))
            run = partial(self._search, history, index, filters, mode, limit, memories)
            results, search = run(text)
            tools = ToolSearch(history, index.selection)
            if not filters.role and tools.matches_better(search.query.text, results):
                return replace(results, suggestion="tools")
            if results.weak and search.mode != "semantic" and not search.query.phrases:
                fixes = spelling.corrections(search.terms.unknown_words, index)
                if fixes and not (retried := run(spelling.corrected(text, fixes))[0]).weak:
                    return replace(retried, corrections=fixes)
        return results

    def _search(
        self,
        history: History,
        index: MessageIndex,
        filters: Filters,
        mode: Mode,
        limit: int,
        memories: bool,
        text: str,
    ) -> tuple[Results, Search]:
        query = parse_query(text, self._store.clock())
        embedding = None
        notice = None
        if mode != "keyword" and not self._store.config.embedding.enabled:
            mode = "keyword"
            notice = "Embedding is off in config.toml, so this used keywords."
        elif mode != "keyword" and (missing := self._store.config.embedding.missing_library):
            mode = "keyword"
            notice = f"{missing}, so this used keywords."
        elif mode != "keyword" and query.text:
            from pipeline.embedding.model import ModelUnavailableError

            try:
                embedding = self._embedder.embed_query(query.text, index)
            except ModelUnavailableError as error:
                mode = "keyword"
                notice = f"{error}, so this used keywords. `agent-memory ingest` embeds."
        search = Search(query=query, history=history, index=index, mode=mode, embedding=embedding)
        results = search.run(limit)
        notice = notice or unembedded_notice(results)
        if filters.role == "memory":
            results = replace(results, hits=[], perfect_score=1, weak=True)
        if memories and filters.allows_memories and self._store.knowledge.exists():
            try:
                results = self._add_memories(results, search, filters, limit)
            except (DamagedError, JSONDecodeError):
                notice = f"{notice} {_WITHOUT_MEMORIES}" if notice else _WITHOUT_MEMORIES
        return replace(results, notice=notice), search

    def search_tools(self, text: str, filters: Filters, limit: int, scan: bool) -> Results:
        """Return the best `limit` of tool calls and results. `scan` reads all of their text."""
        query = parse_query(text, self._store.clock())
        seconds = math.inf if self._store.storage.is_local else SERVER_SCAN_SECONDS
        with self._store.reading() as history:
            search = ToolSearch(history, self._selection(history, filters))
            return search.run(query.text, limit, seconds if scan else 0)

    def complete_query(self, text: str, filters: Filters) -> str:
        """Return a query that is still being typed, with its last word finished."""
        from agent_memory.recall.completion import complete_last_word

        with self._store.reading() as history:
            return complete_last_word(text, history.index(self._selection(history, filters)))

    def list_sessions(
        self, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[ListedSession]:
        """Return the sessions that pass the filters, newest first, with their titles and sizes."""
        with self._store.reading() as history:
            return [
                ListedSession(
                    session=session,
                    name=history.short_name(session),
                    title=history.title(session),
                    messages=history.message_count(session),
                )
                for session in self.recent(history, filters, limit, subagents)
            ]

    def recent(
        self, history: History, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[SessionRow]:
        """Return the sessions in an open history that pass the filters, newest first."""
        since, until = parse_range(filters.since, filters.until, self._store.clock())
        chosen = (
            session
            for session in history.sessions_in(self._select_sessions(history, filters))
            if (subagents or filters.session or session.relation != "subagent")
            and filters.branch in (None, session.branch)
            and (since is None or since <= (session.updated_at or 0))
            and (until is None or (session.started_at or 0) < until)
        )
        return list(islice(chosen, limit))

    def blame(self, filters: Filters, limit: int) -> list["BlamedSession"]:
        """Return the sessions that changed `filters.file`, newest first."""
        from agent_memory.recall.blame import blame

        since, until = parse_range(filters.since, filters.until, self._store.clock())
        with self._store.reading() as history:
            selection = self._select_sessions(history, replace(filters, file=None))
            all_edits = self._edits(history, filters.file or "")
            if selection.sessions is None:
                editors = {edit.session.id for edit in all_edits}
                selection = replace(selection, sessions=list(editors))
            allowed = {session.id for session in history.sessions_in(selection)}
            edits = [
                edit
                for edit in all_edits
                if edit.session.id in allowed
                and filters.branch in (None, edit.session.branch)
                and (since or 0) <= edit.call.at
                and (until is None or edit.call.at < until)
            ]
            return blame(history, edits, limit)

    @contextmanager
    def page(self, id: str, span: Span) -> Iterator[Page]:
        """Open a page of the session that an id or a ref names. Read its texts inside the block."""
        with self._store.reading() as history:
            session, focus = find(history, id)
            yield select_page(history, session, focus, span)

    def brief(self, id: str, tokens: int) -> tuple[SessionRow, str]:
        """Return the session that an id or a ref names, and its handoff brief."""
        from agent_memory.recall import handoff

        with self._store.reading() as history:
            session, _ = find(history, id)
            return session, handoff.brief(history, session, tokens)

    def describe(self, history: History, session: SessionRow) -> dict[str, object]:
        """Return a session in an open history as JSON."""
        return self.session_to_json(session, history.title(session), history.message_count(session))

    def session_to_json(self, session: SessionRow, title: str, messages: int) -> dict[str, object]:
        """Return a session as JSON, given its title and its number of messages."""
        return {
            "id": session.name,
            "agent": session.agent,
            "native_id": session.native_id,
            "cwd": session.cwd,
            "project": session.project,
            "branch": session.branch,
            "title": title,
            "parent": session.parent,
            "relation": session.relation,
            "state": self._store.state(session),
            "started_at": rfc3339(session.started_at),
            "updated_at": rfc3339(session.updated_at),
            "messages": messages,
        }

    def embed_memories(self) -> int:
        """Embed the memories that have no vectors yet, and return how many there were.

        It does nothing if knowledge.db is damaged. Raises ModelUnavailableError.
        """
        if not self._store.knowledge.exists():
            return 0
        total = 0
        while embedded := self._embed_some_memories():
            total += embedded
        return total

    def _embed_some_memories(self) -> int:
        with self._store.reading() as history:
            index = history.index(Selection())
            if index.models():
                with suppress(DamagedError):
                    return self._embedder.embed_memories(
                        index, self._store.knowledge, _CHUNKS_AT_ONCE
                    )
        return 0

    def _add_memories(
        self, results: Results, search: Search, filters: Filters, limit: int
    ) -> Results:
        """Search the memories too, and return the best `limit` of those and the turns."""
        store = self._store
        history = search.history
        similarity = None
        if search.embedding:
            cosines = self._embedder.memory_cosines(search.embedding, store.knowledge)
            floor, best = results.cosines
            similarity = memory_search.Similarity(cosines, floor, best, MEANING_WEIGHT)
        memory_filter = MemoryFilter(
            project=store.projects_like(filters.project) if filters.project else None,
            agent=filters.agent and _resolve_agent(history, filters.agent),
            session=filters.session and _session_named(history, filters.session).name,
            since=search.index.selection.since,
            until=search.index.selection.until,
        )
        uses_words = search.mode != "semantic"
        terms = search.query.terms if uses_words else ()
        phrases = search.query.phrases if uses_words else ()
        pool = max(limit, memory_search.POOL)
        with store.knowledge.reading() as sql:
            allowed = memory_filter.allowed_numbers(sql, store.hidden)
            matches = memory_search.find(sql, terms, phrases, similarity, allowed, pool)[:limit]
            found = memory_hits(
                sql, matches, results.highlight, results.perfect_score, store.hidden
            )
        size = search.index.keywords.size()
        is_weak = results.weak and not any(
            weak.memory_matches(each.coverage, each.cosine, results.model, size) for each in matches
        )
        return replace(results, memories=found, weak=is_weak).top(limit)

    def _selection(self, history: History, filters: Filters) -> Selection:
        """Return the turns that pass the filters.

        Unless a filter names a session, what the caller still has in its context is left out.
        """
        chosen = self._select_sessions(history, filters)
        if not filters.session:
            chosen = replace(chosen, without_turns=turns_in_context(history, self._own_session))
        since, until = parse_range(filters.since, filters.until, self._store.clock())
        kind = None if filters.role == "memory" else filters.role
        return replace(chosen, kind=kind, branch=filters.branch, since=since, until=until)

    def _select_sessions(self, history: History, filters: Filters) -> Selection:
        """Return the sessions that pass the session, agent, project and file filters.

        It describes them without listing them, so that its cost does not grow with their number.
        """
        ids = {_session_named(history, filters.session).id} if filters.session else None
        agent = _resolve_agent(history, filters.agent) if filters.agent else None
        places = history.places() if filters.project or history.hidden else None
        if filters.project:
            patterns = self._store.projects_like(filters.project)
            places = [place for place in places or () if patterns.match(*place)]
            if not places and not self._has_knowledge_of(patterns):
                raise unknown_project(history, filters.project)
        if filters.file:
            editors = {edit.session.id: edit.session for edit in self._edits(history, filters.file)}
            # A sub-agent's edits were talked over in the session that started it.
            subagents = (each for each in editors.values() if each.relation == "subagent")
            parents = (history.parent_of(each) for each in subagents)
            involved = {*editors, *(parent.id for parent in parents if parent)}
            ids = involved if ids is None else ids & involved
        sessions = None if ids is None else list(ids)
        return Selection(sessions, places=places, agent=agent, without=history.hidden_sessions)

    def _edits(self, history: History, file: str | FileQuery) -> list[Edit]:
        if isinstance(file, str) and not self._store.storage.is_local:
            file = FileQuery(set(), file)  # a member's path means nothing on a server's disk
        return edits_of(history, file)

    def _has_knowledge_of(self, project: ProjectPatterns) -> bool:
        with suppress(DamagedError), self._store.knowledge.reading() as sql:
            return bool(matching_projects(sql, project, self._store.hidden))
        return False


def find(history: History, id: str) -> tuple[SessionRow, TurnRow | None]:
    """Return the turn that a ref cites and its session, or the session that an id names.

    The start of an id will do. Raises NotInStoreError if nothing matches, and UserError if several
    sessions do.
    """
    id = storable(id.strip())
    found: list[tuple[SessionRow, TurnRow | None]] = [*history.turns_cited(id.lower())]
    if id and not found:
        found = [(session, None) for session in history.sessions_named(id)]
    if len(found) == 1:
        return found[0]
    if found:
        candidates = _candidate_lines(history, [session for session, _ in found])
        raise UserError(f"{id!r} matches {len(found)} sessions:{candidates}")
    if parse_ref(id.lower()):
        raise NotInStoreError(f"No turn has the ref {id}. It may have been forgotten.")
    problem = f"No session or turn has the id {id[:100]!r}."
    if latest := list(islice(history.sessions(), _CANDIDATES_SHOWN // 2)):
        raise NotInStoreError(f"{problem} The latest sessions:{_candidate_lines(history, latest)}")
    raise NotInStoreError(f"{problem} Nothing is captured yet.")


def unknown_project(history: History, pattern: str) -> NotInStoreError:
    """Return the error for a pattern that matches no project.

    A misspelt project must not pass for one in which there is nothing to find.
    """
    names = list(dict.fromkeys(project_name(each) for each, _ in history.places() if each))
    known = f" The latest: {', '.join(names[:_CANDIDATES_SHOWN])}." if names else ""
    return NotInStoreError(f"No captured project matches {pattern!r}.{known}")


def _candidate_lines(history: History, sessions: list[SessionRow]) -> str:
    return "".join(
        f"\n  {session.name}  {local_time(session.updated_at)}  {history.title(session)[:60]}"
        for session in sessions[:_CANDIDATES_SHOWN]
    )


def _session_named(history: History, id: str) -> SessionRow:
    session, _ = find(history, id)
    return session


def _resolve_agent(history: History, name: str) -> str:
    """Return the one agent whose name is, or starts with, `name`."""
    captured = {agent for agent, _ in history.agents_and_projects()}
    if name in captured:
        return name
    from sources.registry import BUILT_IN  # slow to import

    known = sorted(captured.union(BUILT_IN))
    matching = [agent for agent in known if agent.startswith(name.lower())]
    if len(matching) != 1:
        raise NotInStoreError(f"Unknown agent {name!r}. Choose from {', '.join(known)}.")
    return matching[0]
