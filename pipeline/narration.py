"""Recognises narration: an agent's message that only announces its next step.

About a third of a coding agent's messages are like "Now let me run the tests." They hold the words
of the task and nothing else, so they are not embedded, and a search holds them back.
"""

from pipeline import lazy_regex

MAX_NARRATION_CHARS = 200

# A short remark, such as "All tests pass.", may come first. A longer one is a finding.
_ANNOUNCEMENT = lazy_regex.pattern(
    r"(?i)(?:.{0,50}[.!:,—-]\s+)?"
    r"(?:(?:now |next |first )?let me (?!know)|(?:now|next|first),? (?:let's|I'll|I need to) )"
    r"|.{0,120}:\s*\Z"
)


def is_narration(kind: str, text: str) -> bool:
    """Return whether a message only announces what the agent is about to do."""
    is_short = kind == "assistant" and len(text) <= MAX_NARRATION_CHARS
    return is_short and _ANNOUNCEMENT.match(text) is not None
