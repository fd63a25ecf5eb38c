"""Finds the memory that a new one nearly repeats, so that its writer can merge the two."""

import re

from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.memory import tables
from agent_memory.memory.markdown import body
from agent_memory.memory.model import Memory
from agent_memory.memory.search import find_by_keywords
from agent_memory.store.knowledge import Sql
from sinks.tokenizer import normalize_text

_CANDIDATES = 8
_MAX_TERMS = 32
_STEM_CHARS = 5
_MIN_SHARED_WORDS = 3  # unless the two have the same words
_MIN_LIKENESS = 0.6  # the share of the two texts' words that both have
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")


def nearly_repeated(sql: Sql, memory: Memory, project: str | None) -> Memory | None:
    """Return the current memory that is most like this one, if any says nearly the same.

    It is looked for among those that a session in `project` is shown, and in the memory's own.
    """
    words = _words(sql, memory)
    stems = _stems(words)
    where = f"project IN ('', ?, ?) AND id != ? AND {tables.IS_CURRENT}"
    ids = find_by_keywords(
        sql, words[:_MAX_TERMS], _CANDIDATES, where, memory.project, project or "", memory.id
    )
    candidates = tables.by_ids(sql, ids)
    likeness = {id: _likeness(stems, _stems(_words(sql, each))) for id, each in candidates.items()}
    best = max(likeness, key=likeness.__getitem__, default=None)
    return candidates[best] if best and likeness[best] >= _MIN_LIKENESS else None


def _words(sql: Sql, memory: Memory) -> list[str]:
    text = normalize_text(body(tables.latest(sql, memory).text)).lower()
    return [word for word in dict.fromkeys(re.findall(r"[^\W_]+", text)) if word not in STOP_WORDS]


def _stems(words: list[str]) -> set[str]:
    return {_ENDING.sub("", word)[:_STEM_CHARS] if word.isalpha() else word for word in words}


def _likeness(ours: set[str], theirs: set[str]) -> float:
    shared = len(ours & theirs)
    if not shared or (shared < _MIN_SHARED_WORDS and ours != theirs):
        return 0
    return 2 * shared / (len(ours) + len(theirs))
