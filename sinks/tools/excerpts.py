"""Chooses the part of a tool call and its result that is indexed, and splits text into words.

Every function here is pure. The index can remove a turn without its text, so these rules may
change without a migration, and `reindex` applies new ones to what is stored.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from pipeline import lazy_regex
from pipeline.literals import Finder, first_match_finder
from sinks.tokenizer import normalize_text

# All in characters.
COMMAND_LENGTH = 2000
CALL_LENGTH = 300  # of any other call, which starts with its tool and its path, pattern or address
EDIT_LENGTH = 100  # of an edit, whose files are added
FAILURE_ENDS = 3000  # kept of each end of a failed call's output
OUTPUT_ENDS = 600  # the same, if it did not fail
PRINTED_START = 200  # of what a command printed from files
NOTABLE_LENGTH = 300  # of a line from between the ends
NOTABLE_REACH = 50_000  # how far in from each end such lines are looked for
NOTABLE_LINES = 12  # for each sign

# What marks a notable line, in lower case.
_SIGNS = ("error", "fail", "fatal", "panic", "exception", "cannot ", "not found", "denied", "://")
_FILE_TOOL = lazy_regex.pattern(
    r"read|view|grep|glob|find|search|list|^ls$|edit|todo|plan", re.IGNORECASE
)
_OUTPUT_TOOL = lazy_regex.pattern(r"bash|shell|terminal|output|web", re.IGNORECASE)
_PRINTS_FILES = lazy_regex.pattern(
    r"\s*(?:cd \S+ *(?:&&|;)\s*)?"
    r"(?:cat|nl|sed|head|tail|bat|grep|rg|ag|find|fd|ls|tree|git (?:diff|grep|blame|ls-files))\b"
    r"(?!.*(?:&&|;|\n|\.log\b|\.output\b))"
)
_WORD_END = lazy_regex.pattern(r"[\n ]")
_COLOUR = lazy_regex.pattern(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_ASCII = lazy_regex.pattern(r"[^\x00-\x7f][^\x00-\x7f]*")  # quicker than with `+`
_NOT_WORD = lazy_regex.pattern(r"\W+")
_WORD = lazy_regex.pattern("[0-9a-z\x80-\U0010ffff]+")


def indexed_text(
    call: str, output: str, command: str | None, edited: Sequence[str], failed: bool
) -> str:
    """Return the text to index for a call and its output, either of which may be empty.

    `command` is the start of the shell command that the call ran, and `edited` the files that it
    changed. The words of the text are its runs of letters and digits, in any case.
    """
    if command is not None:
        parts = [_start(call, COMMAND_LENGTH)]
    else:
        parts = [_start(call, EDIT_LENGTH if edited else CALL_LENGTH), *edited]
    if failed:
        parts += _excerpts(output, FAILURE_ENDS)
    elif command and _PRINTS_FILES.match(command):
        parts.append(_start(output, PRINTED_START))
    elif has_indexed_output(call, command, edited, failed):
        parts += _excerpts(output, OUTPUT_ENDS)
    return _plain("\n".join(parts))


def has_indexed_output(call: str, command: str | None, edited: Sequence[str], failed: bool) -> bool:
    """Return whether any of a call's output is indexed. Files that were read are not."""
    if failed or command is not None:
        return True
    return not (edited or _works_on_files(call[:100].partition("\n")[0]))


def words(text: str) -> list[str]:
    """Return the words of a text in order, as the index has them."""
    return _WORD.findall(_plain(text).lower())


def with_line_breaks(output: str) -> str:
    """Return an output that is wrapped in JSON with its lines apart, and any other as it is."""
    if not output.startswith(('{"', '[{"')):
        return output
    return output.replace("\\n", "\n").replace("\\t", "\t")


def without_colours(text: str) -> str:
    """Return a terminal's output without its escape sequences."""
    return _COLOUR.sub("", text) if "\x1b" in text else text


@lru_cache(maxsize=256)
def _works_on_files(tool: str) -> bool:
    return bool(_FILE_TOOL.search(tool) and not _OUTPUT_TOOL.search(tool))


def _start(text: str, length: int) -> str:
    """Return about `length` characters from the start of a text, ending with a whole word."""
    if len(text) <= length:
        return text
    end = _WORD_END.search(text, length, length + NOTABLE_LENGTH)
    return text[: end.start() if end else length]


def _excerpts(output: str, ends: int) -> list[str]:
    """Return both ends of an output, and the notable lines between them."""
    if len(output) <= 2 * ends:
        return [output]
    head = output.find("\n", ends, ends + NOTABLE_LENGTH) + 1 or ends
    last = len(output) - ends
    tail = output.rfind("\n", max(0, last - NOTABLE_LENGTH), last) + 1 or last
    middle = output[head:tail]
    if len(middle) > 2 * NOTABLE_REACH:
        middle = f"{middle[:NOTABLE_REACH]}\n{middle[-NOTABLE_REACH:]}"
    return [output[:head], *dict.fromkeys(_notable_lines(middle)), output[tail:]]


def _notable_lines(text: str) -> Iterator[str]:
    """Yield lines of a text that report an error or hold an address, in lower case."""
    # One byte per character, so that offsets into the bytes are offsets into the text.
    signs = _sign_finder()(text.encode("ascii", "replace").lower())
    last_sign = lines = end = 0
    for sign, found, _ in sorted(signs):
        if sign != last_sign:
            last_sign = sign
            lines = end = 0
        if found >= end and lines < NOTABLE_LINES:
            lines += 1
            start = text.rfind("\n", 0, found) + 1
            end = text.find("\n", found) + 1 or len(text)
            line = text[max(start, found - NOTABLE_LENGTH) : min(end, found + NOTABLE_LENGTH)]
            yield line.lower()


@cache
def _sign_finder() -> Finder:
    return first_match_finder([sign.encode() for sign in _SIGNS])


def _plain(text: str) -> str:
    """Return text in which every character outside ASCII is in lower case and part of a word."""
    text = without_colours(text).replace("\0", " ")
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: _plain_run(run[0]), text)


@lru_cache(maxsize=1024)  # the same few arrows and ticks come again and again
def _plain_run(run: str) -> str:
    return _NOT_WORD.sub(" ", normalize_text(run).lower())
