"""Lets a viewer's open page learn that something was forgotten, and stop showing that text.

A page carries a stamp from before it read the store. Its script sends the stamp back, and reloads
the page if the stamp no longer holds.
"""

import re

from agent_memory.store.context import StoreContext
from agent_memory.team.server.removed_since import KnowledgeMark, has_lost_knowledge, knowledge_mark
from sinks.removed_since import HistoryMark, has_lost_history, history_mark
from sinks.sqlite.removal.removal_log import RemovalLog

_NUMBER = re.compile(r"[0-9]{1,18}")  # which any database takes as an integer
_OF_HISTORY = len(HistoryMark._fields)
_OF_KNOWLEDGE = len(KnowledgeMark._fields)


def removal_stamp(store: StoreContext) -> str:
    """Return a stamp that holds until something is removed, whatever is added."""
    if store.storage.is_local:
        return str(RemovalLog(store.home.folder).size())
    with store.reading() as history, store.knowledge.reading() as sql:
        return "-".join(map(str, (*history_mark(history.sql), *knowledge_mark(sql))))


def has_removed_since(store: StoreContext, stamp: str) -> bool:
    """Return whether something has been removed since `removal_stamp` gave this stamp."""
    if store.storage.is_local:
        return stamp != removal_stamp(store)
    parts = stamp.split("-")
    if len(parts) != _OF_HISTORY + _OF_KNOWLEDGE or not all(map(_NUMBER.fullmatch, parts)):
        return True
    numbers = list(map(int, parts))
    with store.reading() as history, store.knowledge.reading() as sql:
        if has_lost_history(history.sql, HistoryMark(*numbers[:_OF_HISTORY])):
            return True
        return has_lost_knowledge(sql, KnowledgeMark(*numbers[_OF_HISTORY:]))
