"""Recognises the tool calls and shell commands that wrote a forgotten memory."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.text import digest
from sinks.sqlite.removal.removal_log import MemoryMark

SERVER_NAMES = (b"agent-memory", b"agent_memory", b"Agent_Memory")  # a write holds one of them

_MAX_WINDOWS = 2000  # words that a call may hold beside a memory's text
_OUR_MEMORY = re.compile(r"gent[-_][Mm]emory[\W_]{1,8}memory\b")
_TOOL_WRITE = re.compile(r"""\bcommand\\?["']?: ?\\?["'`]?(create|str_replace|insert)\b""")
_TOOL_PATH = re.compile(r"""^path: (.+)$|\bpath\\?["']?: ?\\?["'`]([^"'`\\\n]+)""", re.MULTILINE)
_SHELL_WRITE = re.compile(r"""\bmemory["', ]+edit\b((?:\\\n|[^\n;|&<]){1,2000})""")
_SHELL_OPTION = re.compile(r"""--(?!json\b)[a-z]+["', =]+[^\s"',]+""")
_SHELL_WORD = re.compile(r""""([^"\\,]+)\\?"|'([^',]+)'|([^\s"',\\\]]+)""")
_ESCAPE = re.compile(r"\\+[nrt]")
_WORD = re.compile(r"\w+")


class Write(NamedTuple):
    """A tool call or shell command that writes to memory."""

    targets: set[int]  # the digests of the paths, names or ids that it writes to
    is_full_text: bool  # it gives a whole text, and not a change to one
    text: str


def write_in(kind: str, text: str) -> Write | None:
    """Return what a turn writes to memory, if it is such a call or a command the person typed."""
    is_call = kind == "tool_call" or (kind == "context" and text.startswith("!"))
    if not (is_call and _OUR_MEMORY.search(text)):
        return None
    verbs = _TOOL_WRITE.findall(text)
    paths = [plain or quoted for plain, quoted in _TOOL_PATH.findall(text)] if verbs else []
    for arguments in _SHELL_WRITE.findall(text):
        paths += map("".join, _SHELL_WORD.findall(_SHELL_OPTION.sub(" ", arguments)))
    is_full_text = not verbs or "create" in verbs
    return Write(set(map(path_digest, paths)), is_full_text, text) if paths else None


def targets_memory(write: Write, memory: MemoryMark, project: str | None) -> bool:
    """Return whether a write, made in `project`, targets a path that a memory had."""
    if not write.targets.isdisjoint(memory.paths):
        return True
    if write.targets.isdisjoint(memory.names):
        return False
    return memory.project in (0, digest(project or "")) or _contains_a_version(write, memory)


def wrote(write: Write, memory: MemoryMark, project: str | None, at: int) -> bool:
    """Return whether a write was to this memory, and not to a new one that has taken its place."""
    if not targets_memory(write, memory, project):
        return False
    if at < memory.until and (memory.since <= at or not write.is_full_text):
        return True
    return write.is_full_text and _contains_a_version(write, memory)


def path_digest(path: str) -> int:
    """Return the digest of a path, after normalizing its Unicode form and its slashes."""
    return digest(re.sub("/+", "/", unicodedata.normalize("NFC", path.strip())))


def text_marks(texts: Iterable[str]) -> list[tuple[int, int]]:
    """Return each text's number of words and their digest, which quoting does not change."""
    return sorted({(len(words), digest(" ".join(words))) for words in map(_words, texts) if words})


def _contains_a_version(write: Write, memory: MemoryMark) -> bool:
    """Return whether a write contains the words of any version of a memory."""
    words = _words(write.text)
    return any(
        digest(" ".join(words[start : start + count])) == wanted
        for count, wanted in memory.texts
        for start in range(min(len(words) - count + 1, _MAX_WINDOWS))
    )


def _words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPE.sub(" ", text))
