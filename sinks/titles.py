"""Makes a title for a session that its agent gave none, or none that says anything."""

import re
from collections.abc import Iterable

from pipeline import prompt_text
from pipeline.kinds import Kind

TITLE_CHARS = 100
_CHARS_READ = 2000

_BARE_COMMAND = re.compile(r"[/$][\w:.-]+(?: #?\d+)?")
_SECTION_NAME = re.compile(
    r"(?:implementation )?plan|context|summary|overview|problem|goal|background", re.IGNORECASE
)


def says_something(title: str) -> bool:
    """Return whether an agent's own title is more than the wrapper of a first prompt."""
    return not (prompt_text.returned_plan(title) or title.startswith("<pasted"))


def title_from(messages: Iterable[tuple[Kind, str]]) -> str:
    """Return the subject of the first of a session's opening messages that has one.

    Greetings and go-aheads have none. A bare command such as `/review` is followed by the next
    subject, since many sessions begin with the same command.
    """
    opening = reply = ""
    for kind, text in messages:
        text = text[:_CHARS_READ].partition("\0")[0].strip()
        subject = _subject(text)
        if kind == "user" and _is_request(text):
            return _shorten(subject, after=opening)
        if kind == "assistant" and opening and not prompt_text.is_narration(text):
            reply = reply or subject
        opening = opening or subject
    return _shorten(reply, after=opening) if reply and _is_command(opening) else _shorten(opening)


def _is_command(text: str) -> bool:
    return bool(_BARE_COMMAND.fullmatch(text))


def _is_request(text: str) -> bool:
    tests = (_is_command, prompt_text.is_greeting, prompt_text.is_go_ahead, prompt_text.choices_in)
    return bool(text) and not any(test(text) for test in tests)


def _subject(text: str) -> str:
    """Return a plan's or a document's heading, or else the text without its wrappers."""
    plain = prompt_text.without_boilerplate(text)
    if plain.startswith("> "):  # what follows a quotation is the person's own
        plain = re.sub(r"\A(?:>.*\n)+", "", plain).strip() or plain
    if not (prompt_text.returned_plan(text) or re.match("#+ ", plain)):
        return plain
    lines = (line.strip("#*: \t") for line in plain.splitlines())
    return next((line for line in lines if line and not _SECTION_NAME.fullmatch(line)), plain)


def _shorten(subject: str, after: str = "") -> str:
    """Return the subject as one short line, behind `after` if that is a command."""
    if _is_command(after) and not subject.startswith(after):
        subject = f"{after}: {subject}"
    line = " ".join(subject.split())
    return line if len(line) <= TITLE_CHARS else f"{line[: TITLE_CHARS - 1].rstrip()}…"
