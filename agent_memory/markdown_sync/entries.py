"""Splits Markdown files into entries. An entry is the text under a heading, up to the next."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.markdown_sync.files import Problem, read_files
from agent_memory.memory.markdown import front_matter
from pipeline.redaction import Redactor
from pipeline.text import digest

MAX_ENTRIES = 10_000
MAX_BODY_BYTES = 90_000  # leaves a memory room for the headings
MAX_HEADING_CHARS = 200  # a longer one is text
HEADING_SEPARATOR = " › "

_BLANK_OR_RULE = re.compile(r"\s*|\s*([-*_])(?:\s*\1){2,}\s*")
_WORDS_IN_A_STATEMENT = 4


@dataclass(frozen=True)
class Entry:
    """One section of a file. Its file name, heading and body are already redacted."""

    file: str
    heading: str  # after the headings above it; empty for the text before a file's first heading
    body: str

    @cached_property
    def id(self) -> str:
        """A short id that changes with the text, so that it always means the text that was seen."""
        return hash_text(self.text)[-10:]

    @property
    def text(self) -> str:
        """The text of the note that is made from the entry."""
        return f"# {self.heading}\n\n{self.body}\n" if self.heading else f"{self.body}\n"

    @cached_property
    def hashes(self) -> "Hashes":
        return Hashes(hash_text(self.file), hash_text(self.heading), hash_text(self.body))


class Hashes(NamedTuple):
    """The hashes of an entry's parts, which are all that the store keeps of it."""

    file: str
    heading: str
    body: str


class Scan(NamedTuple):
    """The entries in a checkout's files, and the files that could not be read."""

    entries: list[Entry]
    problems: list[Problem]
    files: dict[str, set[str]]  # the ids of each file's entries


def hash_text(text: str) -> str:
    """Return the text's hash, as 16 hexadecimal digits."""
    return f"{digest(text):016x}"


def scan(root: Path, patterns: Sequence[str], redactor: Redactor) -> Scan:
    """Read and redact the files that match the patterns. Identical sections are one entry."""
    entries: dict[str, Entry] = {}
    problems: list[Problem] = []
    files: defaultdict[str, set[str]] = defaultdict(set)
    for file in read_files(root, patterns):
        name = redactor.redact(file.path)
        if isinstance(file, Problem):
            problems.append(file._replace(path=name))
            continue
        # Redact before splitting, since a secret or a private span may run across headings.
        _, text = front_matter(redactor.redact(file.text, is_typed=False))
        for heading, body in sections(text):
            for part in _split_long_body(body):
                entry = Entry(name, heading, part)
                entries.setdefault(entry.id, entry)
                files[name].add(entry.id)
            if len(entries) > MAX_ENTRIES:
                raise UserError(
                    f"{name} takes this repository past {MAX_ENTRIES:,} sections, so nothing was"
                    " imported. Narrow `sync.paths` in config.toml.",
                    "too_large",
                )
    return Scan(list(entries.values()), problems, files)


def sections(text: str) -> Iterator[tuple[str, str]]:
    """Yield each heading with its body.

    A heading with no body is left out, unless it is long enough to be a statement. It is then the
    body of the heading above it.
    """
    lines = text.split("\n")
    start_of_file = _Heading(level=0, title="", start=0, end=0)
    end_of_file = _Heading(level=0, title="", start=len(lines), end=len(lines))
    headings = [start_of_file, *_headings(text), end_of_file]
    trail: list[_Heading] = []
    for heading, following in pairwise(headings):
        trail = [*(above for above in trail if above.level < heading.level), heading]
        body = _trim(lines[heading.end : following.start])
        is_leaf = following.level <= heading.level
        if not body and is_leaf and len(heading.title.split()) >= _WORDS_IN_A_STATEMENT:
            body = trail.pop().title
        if body:
            yield HEADING_SEPARATOR.join(each.title for each in trail if each.title), body


class _Heading(NamedTuple):
    """A heading, and the range of lines that it takes."""

    level: int
    title: str
    start: int
    end: int


def _headings(text: str) -> Iterator[_Heading]:
    from markdown_it import MarkdownIt  # slow to import, and `forget` and `export` parse nothing

    for token, content in pairwise(MarkdownIt("commonmark").disable("inline").parse(text)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            title = content.content
            # A paragraph with a rule close under it is a heading only to a parser.
            if "\n" not in title and len(title) <= MAX_HEADING_CHARS:
                start, end = token.map
                level = int(token.tag.removeprefix("h"))
                yield _Heading(level=level, title=title, start=start, end=end)


def _trim(lines: list[str]) -> str:
    """Join the lines, without the blank lines and horizontal rules at either end."""
    filled = [number for number, line in enumerate(lines) if not _BLANK_OR_RULE.fullmatch(line)]
    return "\n".join(lines[filled[0] : filled[-1] + 1]).rstrip() if filled else ""


def _split_long_body(body: str) -> Iterator[str]:
    """Yield the body in parts that fit a memory, cut between paragraphs if possible."""
    while len(body.encode()) > MAX_BODY_BYTES:
        most = body.encode()[:MAX_BODY_BYTES].decode(errors="ignore")
        gaps = (most.rfind(gap, len(most) // 2) for gap in ("\n\n", "\n", " "))
        end = next((at for at in gaps if at > 0), len(most))
        yield body[:end]
        body = body[end:].lstrip("\n")
    yield body
