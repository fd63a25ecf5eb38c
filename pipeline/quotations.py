"""Recognises our own output in captured text, and replaces it with a placeholder of its refs.

If it were kept, a quotation would outlive `forget`, or cross from a sealed project into another.
Text that only mentions the notice, as our source code does, is left as it is. What we quote cannot
hold the notice or the closing mark (see `agent_memory.core.text`), so it cannot move these bounds.
"""

import json
import re
from collections.abc import Iterator

from pipeline import lazy_regex
from pipeline.refs import ALPHABET, QUOTATION_END, QUOTATION_NOTICE, REF

PLACEHOLDER_START = "[agent-memory result: "

Span = tuple[int, int]

_MAX_JSON_FAILURES = 200  # each may read to the end of the text
_MAX_TITLE = 500
_NOTICE, _END = re.escape(QUOTATION_NOTICE), re.escape(QUOTATION_END)
_REF = rf"[{ALPHABET}]{{4}}_[{ALPHABET}]{{8}}"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DATE} \d\d:\d\d"
_LABEL = r"[A-Za-z][a-z_ (),]{2,60}"

# Every output of ours that quotes anything has one of these, nearly always in its first lines.
_SIGN = lazy_regex.pattern(
    rf"\b{_REF}\b|\b(?:anc|mem|sync|task)_[{ALPHABET}]{{10}}\b|/memories\b|{_DATE}[ T]\d\d:\d\d"
    r"|(?:^|\\n)[ \t\d→]{0,12}> |Handoff of |In all: |\w:\d++(?!:)",
    re.MULTILINE,
)
_OPENING = lazy_regex.pattern(rf"{_NOTICE}(?:(?: -->)?[ \t]*(?:\r?\n|\\n)| (?=Handoff of ))")
_CLOSING = lazy_regex.pattern(rf"{_END}(?: -->)?")
_FIRST_LINES = lazy_regex.pattern(r"(?:\s*+.{1,400}){1,4}")
_LINE_START = lazy_regex.pattern(r"(?:\A|\n|\\n|[\">]|: )[ \t\d→|]*(?:<!-- )?\Z")
_TOOL_NOTE = lazy_regex.pattern(  # what a hook adds before an edit, or after a failed command
    rf"{_NOTICE} (?:on .{{1,1000}}?, a (?:risk|lesson)\b|a session met .{{1,400}}?\({_REF}\)).*"
)
_JSON_NOTICE = lazy_regex.pattern(rf'"(?:about|notice)\\?":\s*\\?"{_NOTICE}')
_JSON_START = lazy_regex.pattern(r'\{\s*"')
_MARKDOWN_TITLE = lazy_regex.pattern(r"(?:# .*\r?\n\r?\n[\w\\-]+:.*\r?\n\r?\n)?<!-- \Z")

# Single turns, for a paste of part of an output.
_ANY_REF = lazy_regex.pattern(rf"_(?<=[{ALPHABET}]{{4}}_)[{ALPHABET}]{{8}}\b")
_INDENTED = r"(?:\n(?:[ \t\r]*\n)*+  .*)*+"
_QUOTED = r"(?:\n>.*)++"
_FENCED = r"\n(?P<fence>```+)\r?\n(?s:.*?)\n(?P=fence)(?!`)"
_ENTRY = lazy_regex.pattern(
    r"(?:\b(?:user|parent agent|assistant|thinking|context|tool[ _]\w+)"
    rf"(?: \([a-z, ]+\))*  {_TIME}  {_REF}\b"
    rf"(?:  ◀)?\r?|\b{_REF}  {_TIME}  .*){_INDENTED}"  # replay, search and recap, as text
    rf"|## {_LABEL} · {_TIME} · `{_REF}`\r?\n\r?(?:{_QUOTED}|{_FENCED})"  # replay, as Markdown
    rf"|- \*\*.{{1,{2 * _MAX_TITLE}}} · {_TIME} · `{_REF}`\r?{_INDENTED}"  # recap, as Markdown
    rf"|^{_REF} (?:{_DATE}.*|\d+ edits?\r?|{_LABEL}\r?){_QUOTED}"  # handoff, notes, MCP replies
    rf'|"ref":\s*"{_REF}",\s*"kind":\s*"\w+",\s*"text":\s*"(?:[^"\\]|\\.)*+"',  # replay, as JSON
    re.MULTILINE,
)
_BEFORE_ARGUMENTS = lazy_regex.pattern(  # what follows a tool call's text in a replay, as JSON
    r',\s*(?:"\w+":\s*(?:"(?:[^"\\]|\\.)*+"|\w+),\s*){1,12}?"arguments":\s*'
)
_JSON_TOKENS = lazy_regex.pattern(
    r'(?:\s*+(?:"(?:[^"\\\n]|\\.)*+"?|[-+.\d{}\[\],:]|true|false|null))*+'
)
_HEADER = lazy_regex.pattern(  # of a replay: its title, then the session's name
    rf"(?:(?P<notice>{_NOTICE}\r?\n)|^)(?P<title>.*+)\n\s*[\w\\-]+:\S+(?: · .*)?\r?\n\s*"
    rf"(?:<!-- {_NOTICE} -->\s*)?\Z",
    re.MULTILINE,
)
_LENIENT_JSON = json.JSONDecoder(strict=False)


def placeholder(quotation: str) -> str:
    """Return what is stored in place of our own output: the refs in it."""
    # Inside JSON, a ref that starts a line follows a backslash and an n.
    refs = dict.fromkeys(match[0] for match in REF.finditer(quotation.replace("\\n", " ")))
    return f"{PLACEHOLDER_START}{' '.join(refs) or 'no refs'}]"


def without_pastes(message: str) -> str:
    """Replace what was pasted into a message. The speaker's words around it stay."""
    if QUOTATION_NOTICE in message:
        message = _replace_spans(message, _json_documents(message))
        message = _replace_spans(message, _framed_outputs(message, to_the_end=False))
    if "_" in message and _ANY_REF.search(message):  # the first test is much the faster
        return _replace_spans(message, _entries(message))
    return message


def without_output(text: str) -> str:
    """Replace our output within a tool's result or injected context.

    Nobody speaks there, so an output with no closing mark runs to the end of the text.
    """
    if QUOTATION_NOTICE not in text:
        return text
    text = _replace_spans(text, _json_documents(text))
    text = _replace_spans(text, (note.span() for note in _TOOL_NOTE.finditer(text)))
    text = _replace_spans(text, _framed_outputs(text, to_the_end=True))
    return _replace_spans(text, _cut_json(text))


def is_only_quotation(text: str) -> bool:
    """Return whether a text starts as our output does and ends at its closing mark."""
    return bool(_OPENING.match(text)) and not text.partition(QUOTATION_END)[2].strip()


def _replace_spans(text: str, spans: Iterator[Span]) -> str:
    """Replace ordered spans with placeholders.

    Spans with only white space between them share one placeholder.
    """
    joined: list[Span] = []
    for start, end in spans:
        if joined and not text[joined[-1][1] : start].strip():
            start = joined.pop()[0]
        joined.append((start, end))
    parts = []
    position = 0
    for start, end in joined:
        parts += [text[position:start], placeholder(text[start:end])]
        position = end
    if not joined:
        return text
    rest = text[position:]
    return "".join([*parts, rest if rest.strip() else ""])


def _framed_outputs(text: str, to_the_end: bool) -> Iterator[Span]:
    """Yield each output that starts with the notice, up to its closing mark."""
    openings = list(_OPENING.finditer(text))
    limits = [opening.start() for opening in openings[1:]] + [len(text)]
    for opening, limit in zip(openings, limits, strict=False):
        start = opening.start()
        first_lines = _FIRST_LINES.match(text, opening.end(), limit)
        heads_the_result = to_the_end and not start
        body = text[opening.end() : limit] if heads_the_result else first_lines and first_lines[0]
        if not (body and _SIGN.search(body)):
            continue
        before = text[max(0, start - 2 * _MAX_TITLE) : start]
        if title := _MARKDOWN_TITLE.search(before):
            start -= len(title[0])
        if closing := _CLOSING.search(text, opening.end(), limit):
            yield start, closing.end()
        elif to_the_end and _LINE_START.search(before[-20:]):
            yield start, limit


def _json_documents(text: str) -> Iterator[Span]:
    """Yield each whole JSON object that has the notice as a field."""
    if not _JSON_NOTICE.search(text):
        return
    position = failures = 0
    while failures < _MAX_JSON_FAILURES and (found := _JSON_START.search(text, position)):
        try:
            _, position = _LENIENT_JSON.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            position = found.end()
            failures += 1
            continue
        document = text[found.start() : position]
        if _JSON_NOTICE.search(document) and _SIGN.search(document):
            yield found.start(), position


def _cut_json(text: str) -> Iterator[Span]:
    """Yield our JSON if it has lost its start or its end."""
    if (notice := _JSON_NOTICE.search(text)) and _ANY_REF.search(text):
        start = text.rfind("\n", 0, notice.start()) + 1
        if text.startswith(('{"', '  "about"'), start):
            yield (0 if text.startswith("{") else start), len(text)


def _entries(text: str) -> Iterator[Span]:
    """Yield each turn that is laid out as we show one, and the title above it."""
    position = 0
    for entry in _ENTRY.finditer(text):
        start = entry.start()
        if entry.end() <= position:  # it is among the arguments of the last one
            continue
        start = max(start, position)
        if header := _HEADER.search(text, max(position, start - 2 * _MAX_TITLE), start):
            start = header.start() if header["notice"] else _start_of_title(header, entry[0])
        position = _end_of_arguments(text, entry.end())
        yield start, position


def _end_of_arguments(text: str, end: int) -> int:
    """Return where a turn in JSON ends, given where its text does. A call's arguments follow it."""
    before = _BEFORE_ARGUMENTS.match(text, end)
    if not before:
        return end
    try:
        return _LENIENT_JSON.raw_decode(text, before.end())[1]
    except (ValueError, RecursionError):  # the paste ends within them
        tokens = _JSON_TOKENS.match(text, before.end())
        return tokens.end() if tokens else end


def _start_of_title(header: re.Match[str], first_turn: str) -> int:
    """Return where the title starts on its line.

    The speaker's words may share that line, so only the part that the first turn repeats counts.
    """
    line = header["title"].rstrip("…\r")
    said = " ".join(first_turn.split())
    for word in re.finditer(r"\S+", line):
        if word[0] == "#" or line[word.start() :] in said:
            return header.start("title") + word.start()
    return header.end("title")
