"""The door to the stored history, for the command line and MCP alike."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from json import JSONDecodeError
from typing import Literal

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.core.times import local_time, parse_range, rfc3339
from agent_memory.memory import search as finding
from agent_memory.recall.blame import BlamedSession, blame
from agent_memory.recall.completion import completed
from agent_memory.recall.file_edits import Edit, FileQuery, edits_of
from agent_memory.recall.memory_hits import MemoryFilter, MemoryHit, memory_hits
from agent_memory.recall.ranking import MEANING_WEIGHT
from agent_memory.recall.search import Mode, Results, Search
from agent_memory.recall.semantic import EmbedderCache
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import matching_projects
from pipeline.embedding.model import ModelUnavailableError
from pipeline.projects import ProjectPatterns, project_name
from pipeline.refs import parse_ref
from pipeline.text import storable
from sinks.errors import DamagedError
from sinks.history import History
from sinks.index import Selection
from sinks.rows import SessionRow, TurnRow

MAX_HITS = 10_000
_WITHOUT_MEMORIES = "knowledge.db is damaged, so memories are left out. Run `agent-memory repair`."
_CANDIDATES_SHOWN = 10
_CHUNKS_AT_ONCE = 64


class NotInStoreError(UserError):
    """An id or a filter names nothing in this store, though another may have it."""


@dataclass(frozen=True)
class Filters:
    """As people type them."""

    project: str | None = None
    agent: str | None = None
    branch: str | None = None
    role: Literal["user", "assistant", "memory"] | None = None
    session: str | None = None
    file: str | FileQuery | None = None
    since: str | None = None
    until: str | None = None


class _LoadedModels:
    """Keeps the embedding model and the vectors in memory between searches."""

    generation = -1
    meanings: EmbedderCache | None = None


class SearchService:
    """Searches and lists the sessions and memories of one store."""

    def __init__(self, store: StoreContext) -> None:
        self._store = store

    @property
    def _meanings(self) -> EmbedderCache:
        loaded, generation = self._store.cached(_LoadedModels), self._store.storage.generation
        if loaded.meanings is None or loaded.generation != generation:
            loaded.generation, loaded.meanings = generation, EmbedderCache(self._store.home.models)
        return loaded.meanings

    def search(
        self,
        text: str,
        filters: Filters,
        mode: Mode = "hybrid",
        limit: int = 10,
        memories: bool = True,
    ) -> Results:
        """The best `limit` of turns and, unless told not to, memories."""
        query = parse_query(text, self._store.clock())
        with self._store.reading() as history:
            index = history.index(self._selection(history, filters))
            meaning = notice = None
            if mode != "keyword" and not self._store.config.embedding.enabled:
                mode, notice = "keyword", "Embedding is off in config.toml, so this used keywords."
            elif mode != "keyword" and query.text:
                try:
                    meaning = self._meanings.of(query.text, index)
                except ModelUnavailableError as error:
                    mode = "keyword"
                    notice = f"{error}, so this used keywords. `agent-memory ingest` embeds."
            search = Search(query, history, index, mode, meaning)
            hits, highlight = search.run(limit)
            results = Results(mode, hits * (filters.role != "memory"), highlight, notice)
            results = replace(
                results,
                perfect=results.hits[0].score / search.agreement if results.hits else 1,
                model=meaning.model if meaning else None,
                cosines=search.cosines,
            )
            is_wanted = filters.role in (None, "memory") and not (filters.branch or filters.file)
            if memories and is_wanted and self._store.knowledge.exists():
                try:
                    results = self._with_memories(results, search, filters, limit)
                except (DamagedError, JSONDecodeError):
                    notices = filter(None, [notice, _WITHOUT_MEMORIES])
                    results = replace(results, notice=" ".join(notices))
        return results

    def embed_memories(self) -> int:
        """Embed all that wait, unless knowledge is damaged. Raises ModelUnavailableError."""
        return sum(iter(self._embed_some_memories, 0)) if self._store.knowledge.exists() else 0

    def _embed_some_memories(self) -> int:
        with self._store.reading() as history:
            index = history.index(Selection())
            if index.models():
                with suppress(DamagedError):
                    return self._meanings.embed_memories(
                        index, self._store.knowledge, _CHUNKS_AT_ONCE
                    )
        return 0

    def _with_memories(
        self, results: Results, search: Search, filters: Filters, limit: int
    ) -> Results:
        nearness, history, selection = None, search.history, search.index.selection
        if search.meaning:
            cosines = self._meanings.of_memories(search.meaning, self._store.knowledge)
            nearness = finding.Similarity(cosines, *search.cosines, MEANING_WEIGHT)
        agent = filters.agent and _agent(filters.agent, _agents(history))
        session = filters.session and find(history, filters.session)[0].name
        project = self._store.projects_like(filters.project) if filters.project else None
        among = MemoryFilter(project, agent, session, selection.since, selection.until)
        query = search.query
        terms, phrases = ((), ()) if search.mode == "semantic" else (query.terms, query.phrases)
        with self._store.knowledge.reading() as sql:
            numbers, pool = among.numbers(sql, self._store.hidden), max(limit, finding.POOL)
            found = finding.find(sql, terms, phrases, nearness, numbers, pool)[:limit]
            memories = memory_hits(
                sql, found, results.highlight, results.perfect, self._store.hidden
            )
        kept = replace(results, memories=memories).ranked[:limit]
        count = sum(isinstance(hit, MemoryHit) for hit in kept)
        return replace(results, hits=results.hits[: len(kept) - count], memories=memories[:count])

    def completed(self, text: str, filters: Filters) -> str:
        """A query that is still being typed, with its last word finished."""
        with self._store.reading() as history:
            return completed(text, history.index(self._selection(history, filters)))

    def _selection(self, history: History, filters: Filters) -> Selection:
        chosen = self._sessions(history, filters)
        since, until = parse_range(filters.since, filters.until, self._store.clock())
        kind = None if filters.role == "memory" else filters.role
        return replace(chosen, kind=kind, branch=filters.branch, since=since, until=until)

    def _sessions(self, history: History, filters: Filters) -> Selection:
        """It lists none, so that its cost does not grow with their number."""
        ids = {find(history, filters.session)[0].id} if filters.session else None
        agent = _agent(filters.agent, _agents(history)) if filters.agent else None
        places = history.places() if filters.project or history.hidden else None
        if filters.project:
            patterns = self._store.projects_like(filters.project)
            places = [place for place in places or () if patterns.match(*place)]
            if not places and not self._has_knowledge_of(patterns):
                raise unknown_project(history, filters.project)
        if filters.file:
            editors = {edit.session.id: edit.session for edit in self._edits(history, filters.file)}
            # A sub-agent's edits were talked over in the session that started it.
            parents = (history.parent_of(s) for s in editors.values() if s.relation == "subagent")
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

    def blame(self, history: History, filters: Filters, limit: int) -> list[BlamedSession]:
        """The sessions that changed `filters.file`, newest first."""
        since, until = parse_range(filters.since, filters.until, self._store.clock())
        chosen = self._sessions(history, replace(filters, file=None))
        made = self._edits(history, filters.file or "")
        if chosen.sessions is None:
            chosen = replace(chosen, sessions=list({edit.session.id for edit in made}))
        allowed = {each.id for each in history.sessions_in(chosen)}
        edits = [
            edit
            for edit in made
            if edit.session.id in allowed
            and filters.branch in (None, edit.session.branch)
            and (since or 0) <= edit.call.at
            and (until is None or edit.call.at < until)
        ]
        return blame(history, edits, limit)

    def recent(
        self, history: History, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[SessionRow]:
        """Sessions, newest first."""
        since, until = parse_range(filters.since, filters.until, self._store.clock())
        chosen = (
            session
            for session in history.sessions_in(self._sessions(history, filters))
            if (subagents or filters.session or session.relation != "subagent")
            and filters.branch in (None, session.branch)
            and (since is None or since <= (session.updated_at or 0))
            and (until is None or (session.started_at or 0) < until)
        )
        return list(islice(chosen, limit))

    def describe(self, history: History, session: SessionRow) -> dict[str, object]:
        return self.described(session, history.title(session), history.message_count(session))

    def described(self, session: SessionRow, title: str, messages: int) -> dict[str, object]:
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


def find(history: History, id: str) -> tuple[SessionRow, TurnRow | None]:
    """The session that an id or its prefix names, or the turn that a ref cites."""
    id = storable(id.strip())
    found: list[tuple[SessionRow, TurnRow | None]] = [*history.turns_cited(id.lower())]
    found = found or [(session, None) for session in history.sessions_named(id) if id]
    if len(found) == 1:
        return found[0]
    if not found and parse_ref(id.lower()):
        raise NotInStoreError(f"No turn has the ref {id}. It may have been forgotten.")
    if found:
        problem, candidates = f"{id!r} matches {len(found)} sessions", [each for each, _ in found]
    else:
        problem = f"No session or turn has the id {id[:100]!r}"
        candidates = list(islice(history.sessions(), _CANDIDATES_SHOWN // 2))
        problem += ". The latest sessions" if candidates else ". Nothing is captured yet"
    lines = [
        f"\n  {session.name}  {local_time(session.updated_at)}  {history.title(session)[:60]}"
        for session in candidates[:_CANDIDATES_SHOWN]
    ]
    raise (UserError if found else NotInStoreError)(
        problem + (":" if lines else ".") + "".join(lines)
    )


def unknown_project(history: History, pattern: str) -> NotInStoreError:
    """A misspelt project must not pass for one with nothing to find."""
    names = list(dict.fromkeys(project_name(each) for each, _ in history.places() if each))
    known = f" The latest: {', '.join(names[:_CANDIDATES_SHOWN])}." if names else ""
    return NotInStoreError(f"No captured project matches {pattern!r}.{known}")


def _agents(history: History) -> set[str]:
    return {agent for agent, _ in history.agents_and_projects()}


def _agent(name: str, captured: set[str]) -> str:
    if name in captured:
        return name
    from sources.registry import BUILT_IN  # slow to import

    known = sorted(captured.union(BUILT_IN))
    matching = [agent for agent in known if agent.startswith(name.lower())]
    if len(matching) != 1:
        raise NotInStoreError(f"Unknown agent {name!r}. Choose from {', '.join(known)}.")
    return matching[0]
