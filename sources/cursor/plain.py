"""Reads Cursor's oldest transcripts, which are plain text, as the records that later ones hold."""

import re
from collections.abc import Generator, Iterable, Iterator
from textwrap import dedent
from typing import Any

from pipeline.model import Batch, Session
from sources.cursor.messages import MessageParser
from sources.databases import rebuild
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import decode_arguments

# A marker's body is the indented and blank lines after it.
_SECTION = re.compile(
    r"^[ \t]*\[(Thinking|Tool call|Tool result)\](.*)"
    r"((?:\n(?![ \t]*\[(?:Thinking|Tool call|Tool result)\])(?:[ \t].*)?$)*)",
    re.MULTILINE,
)
_ARGUMENT = re.compile(r"^(\w+)(?:: |=)", re.MULTILINE)


def read_plain(path: str, session: Session, modified_at: int) -> Generator[Batch]:
    """Yield the batches of a plain-text transcript, from its start."""
    out = Recorder()
    parser = MessageParser(session, out, modified_at)
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        yield from rebuild(session, out, _parse(file, parser))
    yield out.batch(session, final=True)


def _parse(lines: Iterable[str], parser: MessageParser) -> Iterator[int]:
    for role, text in _messages(lines):
        content = text if role == "user" else list(_blocks(text))
        parser.feed({"role": role, "message": {"content": content}})
        yield len(text)


def _messages(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each role and its text. Inside a query, `user:` is the person's text, not a role."""
    role = ""
    in_query = False
    body: list[str] = []
    for line in lines:
        bare = line.rstrip()
        if bare in ("user:", "assistant:") and not in_query:
            if role:
                yield role, "".join(body)
            role, body = bare[:-1], []
            continue
        body.append(line)
        if role == "user":
            in_query = (in_query or bare == "<user_query>") and "</user_query>" not in bare
    if role:
        yield role, "".join(body)


def _blocks(reply: str) -> Iterator[Record]:
    position = 0
    for section in _SECTION.finditer(reply):
        if said := reply[position : section.start()].strip():
            yield {"type": "text", "text": said}
        position = section.end()
        marker, heading, body = section[1], section[2].strip(), dedent(section[3]).strip()
        if marker == "Thinking":
            yield {"type": "thinking", "thinking": f"{heading}\n{body}"}
        elif marker == "Tool call":
            yield {"type": "tool_use", "name": heading, "input": _arguments(body)}
        else:
            yield {"type": "tool_result", "content": body}
    if said := reply[position:].strip():
        yield {"type": "text", "text": said}


def _arguments(body: str) -> Any:
    """Parse a call's named values, which may be JSON, or else a text such as a patch."""
    before, *named = _ARGUMENT.split(body)
    if before or not named:
        return _value(body) or None
    values = map(_value, named[1::2])
    return dict(zip(named[::2], values, strict=True))


def _value(text: str) -> Any:
    return decode_arguments(text) if text.startswith("{") else text.strip()
