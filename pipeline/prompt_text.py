"""Tells from a message's words what it is: a go-ahead, a chore, a plan sent back, or narration.

Hooks load this, so its patterns are compiled only when they are used.
"""

import re
from typing import NamedTuple

from pipeline import lazy_regex

_MAX_FILLER_CHARS = 60
_MAX_NARRATION_CHARS = 300
_OPENING_CHARS = 200
_MIN_PASTED_CHARS = 300  # a shorter block of code is part of what was said


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_THANKS = _vocabulary("thank thanks thx you that thats is all for now great perfect nice bye")
_FILLER = _THANKS | _vocabulary(
    """y yes yep yeah yea yup ya ok okay k sure please pls good cool fine right alright awesome
    excellent agreed agree approve approved correct exactly lgtm sgtm sounds looks makes sense go
    on ahead with do it its this these those them both lets let us we can i like to me and then so
    just sorry done the plan changes suggestion suggestions recommendation your recommended of"""
)
# These two are kept apart, because "implement retry" asks for something.
_CONTINUING = _FILLER | _vocabulary("continue proceed resume carry keep going try again retry next")
_ACCEPTING = _FILLER | _vocabulary("proceed implement implementing apply execute start make")
_CHOOSING = (_CONTINUING | _ACCEPTING) - {"all"} | _vocabulary(
    "option options number approach choice pick use take prefer fix issue one or"
)
_CHOICE = lazy_regex.pattern(r"\d{1,2}|[a-e]|first|second|third|last|former|latter|no|nope")
_CHORES = _vocabulary("commit push pr merge")
_AROUND_A_CHORE = (
    _FILLER | _CHORES | _vocabulary("a make create open draft force up far have branch message")
)
_GREETING = _vocabulary("hi hello hey there good morning")

# What Claude Code, Codex and the Codex app put before an accepted plan, and Claude Code after it.
_BEFORE_PLAN = lazy_regex.pattern(
    r"\s*(?:(?:please )?implement (?:the following|this) plan:"
    r"|A previous agent produced the plan below\b.*)\s*",
    re.IGNORECASE,
)
_AFTER_PLAN = "\nIf you need specific details from before exiting plan mode"
_FEEDBACK = "\nUser feedback on this plan:"
_PLAN_HEADING = lazy_regex.pattern(
    r"\A#+ +(?:(?:implementation )?plan(?::| [-–—]) +)?", re.IGNORECASE
)
_PASTE_TAG = lazy_regex.pattern(r"</?pasted[_-](?:content|text)\b[^>\n]{0,200}>")
_NARRATION = lazy_regex.pattern(
    r"(?:^|[.!:,—] +|\n)(?:(?:now|next|first),? )?"
    r"(?:let me(?! know)|let['’]s|I['’]ll|I will|I['’]m going to|I need to)\b[^\n?]*\Z|:\Z",
    re.IGNORECASE,
)


class ReturnedPlan(NamedTuple):
    """A plan that an agent proposed, as it came back in a prompt."""

    plan: str
    feedback: str  # what the person added on accepting it


def words_of(text: str) -> list[str]:
    """Return a text's words in lower case, without apostrophes."""
    return re.findall(r"\w+", text.lower().replace("'", "").replace("’", ""))


def _has_only(vocabulary: frozenset[str], text: str) -> bool:
    words = words_of(text) if len(text) < _MAX_FILLER_CHARS else []
    return bool(words) and vocabulary.issuperset(words)


def is_thanks(text: str) -> bool:
    """Return whether a prompt only thanks, so that its reply says nothing of what was done."""
    return _has_only(_THANKS, text)


def is_go_ahead(text: str) -> bool:
    """Return whether a prompt only agrees or thanks, and so says nothing of what is wanted."""
    return _has_only(_CONTINUING, text) or _has_only(_ACCEPTING, text) or text.strip() == "👍"


def is_greeting(text: str) -> bool:
    """Return whether a prompt only says hello."""
    return _has_only(_GREETING, text)


def choices_in(text: str) -> list[str]:
    """Return what a prompt such as "let's do 1 and 3" picks, or nothing if it says more."""
    words = words_of(text) if len(text) < _MAX_FILLER_CHARS else []
    if "a" in words[:-1] and "option" not in words:  # the article
        return []
    picked = [word for word in words if _CHOICE.fullmatch(word)]
    return picked if _CHOOSING.issuperset(set(words) - set(picked)) else []


def is_chore(text: str) -> bool:
    """Return whether a prompt only asks for finished work to be committed or sent on."""
    return _has_only(_AROUND_A_CHORE, text) and not _CHORES.isdisjoint(words_of(text))


def is_narration(reply: str) -> bool:
    """Return whether a reply only says what the agent is about to do."""
    return len(reply) < _MAX_NARRATION_CHARS and bool(_NARRATION.search(reply.strip()))


def returned_plan(prompt: str) -> ReturnedPlan | None:
    """Return the plan in a prompt that an agent wrote to carry it into a new session."""
    opening = _BEFORE_PLAN.match(prompt) if "plan" in prompt[:_OPENING_CHARS].lower() else None
    if not opening:
        return None
    rest, _, feedback = prompt[opening.end() :].partition(_FEEDBACK)
    return ReturnedPlan(rest.partition(_AFTER_PLAN)[0].strip(), feedback.strip())


def without_boilerplate(prompt: str) -> str:
    """Return a prompt without an agent's wrappers. A plan then starts with its heading's words."""
    if returned := returned_plan(prompt):
        plan = _PLAN_HEADING.sub("", returned.plan)
        return f"{plan}\n\n{returned.feedback}".strip() or prompt
    untagged = _PASTE_TAG.sub("", prompt) if "pasted" in prompt else prompt
    return untagged.strip() or prompt


def typed_part(prompt: str) -> str:
    """Return a prompt without a returned plan, marked pastes and long blocks of code."""
    if returned := returned_plan(prompt):
        return returned.feedback
    pieces = "\n".join(_PASTE_TAG.split(prompt)[::2]).split("```")
    kept = (
        piece
        for place, piece in enumerate(pieces)
        if place % 2 == 0 or len(piece) < _MIN_PASTED_CHARS
    )
    return "".join(kept).strip()
