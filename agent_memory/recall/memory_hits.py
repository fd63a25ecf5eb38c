"""Memories among a search's hits, and the conversation that a memory came from."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory import tables, word_index
from agent_memory.memory.markdown import body
from agent_memory.memory.model import LinkStatus, Memory
from agent_memory.memory.search import MemoryMatch
from agent_memory.recall import ranking
from agent_memory.recall.snippets import SnippetSource
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.store.projects import hidden_projects, matching_projects
from pipeline.kinds import MESSAGE_KINDS
from pipeline.projects import ProjectPatterns, ProjectTest
from pipeline.refs import parse_ref
from sinks.history import ref_of


@dataclass(frozen=True)
class MemoryHit:
    """A memory that a search found."""

    memory: Memory
    link_status: LinkStatus
    source: SnippetSource
    score: float

    @property
    def snippet(self) -> str:
        return self.source.snippet()

    @property
    def label(self) -> str:
        """What the hit is, such as `memory (note; in conflict)`."""
        remarks: list[str] = [self.memory.type]
        if self.memory.provenance:
            remarks.append(self.memory.provenance)
        if self.memory.conflict:
            remarks.append("in conflict")
        remarks += self.link_status.remarks()
        return f"memory ({'; '.join(remarks)})"


class MemoryFilter(NamedTuple):
    """The memories that a search may return. A field that is None allows any."""

    project: ProjectPatterns | None = None  # memories that apply to every project pass too
    agent: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None

    def allowed_numbers(self, sql: Sql, hidden: ProjectTest | None) -> set[int] | None:
        """Return the index numbers of the memories that pass, or None if all of them do."""
        optional = {
            "agent = ?": self.agent,
            "session = ?": self.session,
            "at >= ?": self.since,
            "at < ?": self.until,
        }
        conditions = {test: [value] for test, value in optional.items() if value is not None}
        if self.project:
            projects = ["", *matching_projects(sql, self.project, hidden)]
            conditions[f"project IN {placeholders(len(projects))}"] = [*projects]
        elif sealed := hidden_projects(sql, hidden):
            conditions[f"project NOT IN {placeholders(len(sealed))}"] = [*sealed]
        if not conditions:
            return None
        parameters = [value for values in conditions.values() for value in values]
        return word_index.numbers_where(sql, " AND ".join(conditions), *parameters)


def memory_hits(
    sql: Sql,
    matches: list[MemoryMatch],
    highlight: re.Pattern[str],
    perfect_score: float,
    hidden: ProjectTest | None,
) -> list[MemoryHit]:
    """Turn matches into hits that rank among turns, of which the best scores `perfect_score`."""
    sealed = hidden_projects(sql, hidden)
    return [
        MemoryHit(
            memory=memory,
            link_status=link_status.without(sealed),
            source=SnippetSource(
                body(tables.latest(sql, memory).text) or memory.summary, highlight
            ),
            score=ranking.memory_score(relevance, perfect_score),
        )
        for memory, link_status, relevance, _, _ in matches
    ]


def memory_source(store: StoreContext, id: str, may_be_elsewhere: bool) -> str:
    """Return the ref of the first turn that a memory cites, else of where an agent first wrote it.

    With `may_be_elsewhere`, a ref or a session's id that this store lacks will do as a last resort.
    """
    from agent_memory.memory.service import Memories  # slow to import, as it can also write

    memories = Memories(store, Caller())
    content = memories.read(id.strip())
    versions = memories.history(id.strip())
    with store.reading() as history:
        for link in content.links:
            if history.turns_cited(link.target):
                return link.target
        for version in versions:
            for session in history.sessions("name = ?", version.session):
                if messages := history.outline(session, MESSAGE_KINDS):
                    before = [turn for turn in messages if turn.at <= version.at]
                    return ref_of(session, before[-1] if before else messages[0])
    if may_be_elsewhere:
        targets = [link.target for link in content.links if parse_ref(link.target)]
        targets += [version.session for version in versions if version.session]
        if targets:
            return targets[0]
    raise UserError(
        f"{content.memory.path} cites no captured turn, and no captured session wrote it.",
        "not_found",
    )
