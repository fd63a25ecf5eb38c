"""An entry is one section of a file: what is under a heading, up to the next."""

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
TRAIL = " › "

_RULE = re.compile(r"\s*|\s*([-*_])(?:\s*\1){2,}\s*")
_WORDS_IN_A_STATEMENT = 4


@dataclass(frozen=True)
class Entry:
    """All of it is redacted."""

    file: str
    heading: str  # with those above it; empty before a file's first
    body: str

    @cached_property
    def id(self) -> str:
        """Changes with the text, so that whoever names an entry means the text that they saw."""
        return hashed(self.text)[-10:]

    @property
    def text(self) -> str:
        return f"# {self.heading}\n\n{self.body}\n" if self.heading else f"{self.body}\n"

    @cached_property
    def hashes(self) -> "Hashes":
        return Hashes(hashed(self.file), hashed(self.heading), hashed(self.body))


class Hashes(NamedTuple):
    file: str
    heading: str
    body: str


class Scan(NamedTuple):
    entries: list[Entry]
    problems: list[Problem]
    files: dict[str, set[str]]  # the ids of each one's entries


def hashed(text: str) -> str:
    return f"{digest(text):016x}"


def scan(root: Path, patterns: Sequence[str], redactor: Redactor) -> Scan:
    """A section that is repeated word for word is one entry."""
    entries, problems = dict[str, Entry](), list[Problem]()
    files = defaultdict[str, set[str]](set)
    for file in read_files(root, patterns):
        name = redactor.redact(file.path)
        if isinstance(file, Problem):
            problems.append(file._replace(path=name))
            continue
        # Before it is split, since a secret or a private span may run across headings.
        text = front_matter(redactor.redact(file.text, is_typed=False))[1]
        for heading, body in sections(text):
            for part in _parts(body):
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
    """Each heading with its body. One that has none is left out, unless it states something."""
    lines = text.split("\n")
    marks = [_Heading(0, "", 0, 0), *_headings(text), _Heading(0, "", len(lines), len(lines))]
    trail: list[_Heading] = []
    for heading, following in pairwise(marks):
        trail = [*(above for above in trail if above.level < heading.level), heading]
        body = _trimmed(lines[heading.end : following.start])
        is_leaf = following.level <= heading.level
        if not body and is_leaf and len(heading.title.split()) >= _WORDS_IN_A_STATEMENT:
            body = trail.pop().title
        if body:
            yield TRAIL.join(each.title for each in trail if each.title), body


class _Heading(NamedTuple):
    level: int
    title: str
    start: int  # lines
    end: int


def _headings(text: str) -> Iterator[_Heading]:
    from markdown_it import MarkdownIt  # slow to import, and `forget` and `export` parse nothing

    for token, content in pairwise(MarkdownIt("commonmark").disable("inline").parse(text)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            title = content.content
            # A paragraph with a rule close under it is a heading only to a parser.
            if "\n" not in title and len(title) <= MAX_HEADING_CHARS:
                yield _Heading(int(token.tag[1]), title, *token.map)


def _trimmed(lines: list[str]) -> str:
    """Without the blank lines and rules that only set it apart from its neighbours."""
    filled = [number for number, line in enumerate(lines) if not _RULE.fullmatch(line)]
    return "\n".join(lines[filled[0] : filled[-1] + 1]).rstrip() if filled else ""


def _parts(body: str) -> Iterator[str]:
    """One, unless it is too long for a memory. Then it is cut, between paragraphs if possible."""
    while len(data := body.encode()) > MAX_BODY_BYTES:
        most = data[:MAX_BODY_BYTES].decode(errors="ignore")
        gaps = (most.rfind(gap, len(most) // 2) for gap in ("\n\n", "\n", " "))
        end = next((at for at in gaps if at > 0), len(most))
        yield body[:end]
        body = body[end:].lstrip("\n")
    yield body
