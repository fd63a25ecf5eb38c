"""Finds the request that led to a turn, skipping prompts such as "yes" and "thanks"."""

import re
from itertools import islice
from typing import NamedTuple

from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow

_GO_AHEAD = re.compile(
    r"(?:\W*\b(?:y|yes|yep|yeah|ok|okay|sure|please|thanks|good|great|lgtm|sounds|looks|go|on|ahead"
    r"|do|it|that|continue|proceed|carry|keep|going|try|again|retry)\b){1,6}\W*",
    re.IGNORECASE,
)
_THANKS = re.compile(
    r"(?:\W*\b(?:thanks?|thx|you|that|that's|is|all|for|now|great|perfect|nice|bye)\b){1,8}\W*",
    re.IGNORECASE,
)
_MAX_GO_AHEADS = 10
_MAX_FILLER_CHARS = 60


class Prompt(NamedTuple):
    """A message from the user. A team server sends these fields as a list, in this order."""

    ref: str
    at: int
    text: str


def is_go_ahead(text: str) -> bool:
    """Return whether a prompt only agrees or thanks, and so says nothing of what is wanted."""
    return (len(text) < _MAX_FILLER_CHARS and bool(_GO_AHEAD.fullmatch(text))) or is_thanks(text)


def is_thanks(text: str) -> bool:
    """Return whether a prompt only thanks, so that its reply says nothing of what was done."""
    return len(text) < _MAX_FILLER_CHARS and bool(_THANKS.fullmatch(text))


def request_before(history: History, session: SessionRow, turn: TurnRow) -> Prompt | None:
    """Return the last prompt before a turn that asks for something.

    A sub-agent that has no prompt of its own takes its parent's.
    """
    turns = list(islice(history.messages_back(session, "user", turn), _MAX_GO_AHEADS))
    if not turns and session.relation == "subagent":
        session = history.parent_of(session) or session
        turns = [each for each in history.messages_back(session, "user") if each.at <= turn.at]
    prompts = [
        Prompt(ref_of(session, prompt), prompt.at, text)
        for prompt, text in history.texts(turns[:_MAX_GO_AHEADS])
    ]
    requests = [prompt for prompt in prompts if not is_go_ahead(prompt.text)]
    return next(iter(requests or prompts), None)
