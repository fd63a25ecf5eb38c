"""What the person had asked for when a turn happened."""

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


class Prompt(NamedTuple):
    ref: str
    at: int
    text: str


def is_go_ahead(text: str) -> bool:
    """Such a prompt says nothing of what is wanted."""
    return (len(text) < 60 and bool(_GO_AHEAD.fullmatch(text))) or is_thanks(text)


def is_thanks(text: str) -> bool:
    """Nor does the reply to this say anything of what was done."""
    return len(text) < 60 and bool(_THANKS.fullmatch(text))


def request_before(history: History, session: SessionRow, turn: TurnRow) -> Prompt | None:
    """The last prompt that asks for something. A sub-agent with none has its parent's."""
    prompts = history.messages_back(session, "user", turn)
    if not (turns := list(islice(prompts, _MAX_GO_AHEADS))) and session.relation == "subagent":
        session = next(history.sessions("name = ?", session.parent), session)
        turns = [each for each in history.messages_back(session, "user") if each.at <= turn.at]
    said = [
        Prompt(ref_of(session, prompt), prompt.at, text)
        for prompt, text in history.texts(turns[:_MAX_GO_AHEADS])
    ]
    return next((each for each in said if not is_go_ahead(each.text)), said[0] if said else None)
