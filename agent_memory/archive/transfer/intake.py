"""What `import` and `record` share: reading the lines that they are given, and storing turns."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from pipeline.errors import BadRecordError
from pipeline.model import Batch
from pipeline.privacy.policy import Origin
from pipeline.protocols import Sink
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_batches
from sources.lines import TOO_DEEP, Record, parse_line, read_lines


@dataclass
class Outcome:
    """What was stored, and what was not. `--json` prints these fields."""

    sessions: int = 0
    turns: int = 0  # only new ones
    problems: list[str] = field(default_factory=list)  # each line that was left out, and why

    def note_held_back(self, origin: Origin) -> str | None:
        """Note that an exclusion might cover something. Return the problem, if it is new."""
        target = origin.directory or origin.project or origin.session or ""
        problem = (
            f"{target}: not stored, because its project cannot be told and an exclusion might cover"
            f" it. Run `agent-memory settle {shlex.quote(target)}`, then send it again."
        )
        if problem in self.problems:
            return None
        self.problems.append(problem)
        return problem


class LineResult(NamedTuple):
    """How many bytes a line had, and what was wrong with it."""

    size: int
    problems: list[str]


def handle_lines(
    file: IO[bytes], name: str, handle: Callable[[Record], None]
) -> Iterator[LineResult]:
    """Give each record to `handle`, which may raise BadRecordError, and yield each line's result.

    `name` is what problems call the file.
    """
    lines = read_lines(_NewlineTerminated(file))  # type: ignore[arg-type]
    for number, (line, size) in enumerate(lines, 1):
        reasons: Counter[str] = Counter()
        for record in parse_line(line, reasons):
            try:
                handle(record)
            except BadRecordError as error:
                reasons[error.reason] += 1
            except RecursionError:
                reasons[TOO_DEEP] += 1
        yield LineResult(size, [f"{name}, line {number}: {reason}" for reason in reasons])


async def redact_and_store(batches: Sequence[Batch], redactor: Redactor, sink: Sink) -> int:
    """Store batches, and return how many turns are new. The sink leaves out forgotten ones."""
    redact_batches(batches, redactor)
    return await sink.commit(batches, [])


class _NewlineTerminated:
    """A file whose last line counts even with no newline, since no writer will complete it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readline(self, limit: int) -> bytes:
        piece = self._file.readline(limit)
        if 0 < len(piece) < limit and not piece.endswith(b"\n"):
            return piece + b"\n"
        return piece
