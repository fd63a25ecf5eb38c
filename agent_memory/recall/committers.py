"""Finds the sessions that committed with a query as their message.

Later sessions quote a commit's subject from `git log`, and the one that made it may never say it.
"""

from agent_memory.core.stop_words import STOP_WORDS
from sinks.history import History
from sinks.index import Selection
from sinks.tools.excerpts import words
from sinks.tools.index import Term
from sinks.tools.uses import tool_turns, uses_of

MIN_WORDS = 3  # besides stop words; fewer are a topic, which many commits name
MAX_WORDS = 30
CANDIDATES = 30  # the newest, among which are the later outputs that quote the subject


def sessions_that_committed(text: str, history: History, selection: Selection) -> dict[int, int]:
    """Return the selected sessions with a `git commit` whose message has a text word for word.

    Each comes with the turn of that command.
    """
    wanted = words(text)
    significant = set(wanted) - STOP_WORDS
    if not MIN_WORDS <= len(significant) <= MAX_WORDS:
        return {}
    terms = [Term(word) for word in sorted({"commit", *significant})]
    turns = history.tool_index().containing(terms, selection, CANDIDATES)
    if not turns:
        return {}
    uses = uses_of(history, tool_turns(history, f"id {history.sql.among}", turns))
    return {
        use.turn.session: use.turn.id
        for use in uses
        if use.command and not use.failed and _commits_with(use.command, wanted)
    }


def _commits_with(command: str, message: list[str]) -> bool:
    before, found, _ = f" {' '.join(words(command))} ".partition(f" {' '.join(message)} ")
    return bool(found) and {"git", "commit"} <= set(before.split())
