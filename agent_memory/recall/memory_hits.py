"""Memories among a search's hits, and the conversation that a memory came from."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory import tables, word_index
from agent_memory.memory.markdown import body
from agent_memory.memory.model import LinkStatus, Memory, names_a_memory
from agent_memory.memory.search import MemoryMatch
from agent_memory.recall.snippets import Matched, snippet
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.store.projects import hidden_projects, matching_projects
from agent_memory.team.joined import joined_team
from pipeline.kinds import MESSAGE_KINDS
from pipeline.projects import ProjectPatterns, ProjectTest
from pipeline.refs import parse_ref
from sinks.history import ref_of

AHEAD = 1.25  # a memory that answers the whole query scores this many times the best turn


@dataclass(frozen=True)
class MemoryHit:
    memory: Memory
    standing: LinkStatus
    matched: Matched
    score: float

    @property
    def snippet(self) -> str:
        return snippet(*self.matched)

    @property
    def label(self) -> str:
        origin = filter(None, [self.memory.provenance, "in conflict" * self.memory.conflict])
        return f"memory ({'; '.join([self.memory.type, *origin, *self.standing.remarks()])})"


class MemoryFilter(NamedTuple):
    """The memories that a search may return. None allows any."""

    project: ProjectPatterns | None = None  # those that apply everywhere pass too
    agent: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None

    def numbers(self, sql: Sql, hidden: ProjectTest | None) -> set[int] | None:
        tests = {"agent = ?": self.agent, "session = ?": self.session}
        bounds = {"at >= ?": self.since, "at < ?": self.until}
        used = {test: [value] for test, value in {**tests, **bounds}.items() if value is not None}
        if self.project:
            projects = ["", *matching_projects(sql, self.project, hidden)]
            used[f"project IN {placeholders(len(projects))}"] = [*projects]
        elif sealed := hidden_projects(sql, hidden):
            used[f"project NOT IN {placeholders(len(sealed))}"] = [*sealed]
        values = [value for some in used.values() for value in some]
        return word_index.numbers_where(sql, " AND ".join(used), *values) if used else None


def memory_hits(
    sql: Sql,
    found: list[MemoryMatch],
    pattern: re.Pattern[str],
    best: float,
    hidden: ProjectTest | None,
) -> list[MemoryHit]:
    """Scored to rank among turns, of which a perfect match would score `best`."""
    sealed = hidden_projects(sql, hidden)
    return [
        MemoryHit(
            memory,
            standing.without(sealed),
            Matched(body(tables.latest(sql, memory).text) or memory.summary, pattern),
            round(AHEAD * best * relevance, 4),
        )
        for memory, standing, relevance in found
    ]


def source_of(store: StoreContext, id: str) -> str:
    """For a memory: the first turn that it cites, else where an agent first wrote it.

    Any other id is returned as it is.
    """
    if not names_a_memory(id):
        return id
    from agent_memory.memory.service import Memories  # slow to import, for the sake of writing

    memories = Memories(store, Caller())
    reading, versions = memories.read(id.strip()), memories.history(id.strip())
    with store.reading() as history:
        for link in reading.links:
            if history.turns_cited(link.target):
                return link.target
        for version in versions:
            for session in history.sessions("name = ?", version.session):
                if said := history.outline(session, MESSAGE_KINDS):
                    before = [turn for turn in said if turn.at <= version.at]
                    return ref_of(session, (before or said[:1])[-1])
    if joined_team(store):  # whose server may have it
        cited = [link.target for link in reading.links if parse_ref(link.target)]
        for target in filter(None, [*cited, *(version.session for version in versions)]):
            return target
    raise UserError(
        f"{reading.memory.path} cites no captured turn, and no captured session wrote it.",
        "not_found",
    )
