"""What `import` and `record` share: lines that are handed to us, and their way into the store."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from pipeline.capture import redact_batches
from pipeline.errors import BadRecordError
from pipeline.model import Batch
from pipeline.privacy.policy import Origin
from pipeline.protocols import Sink
from pipeline.redaction import Redactor
from sources.lines import TOO_DEEP, Record, parse_line, read_lines


@dataclass
class Outcome:
    sessions: int = 0
    turns: int = 0  # that were new
    problems: list[str] = field(default_factory=list)  # a line that was left out, and why

    def hold(self, origin: Origin) -> str | None:
        """Note that an exclusion might cover something. Returns the problem, if it is new."""
        target = origin.directory or origin.project or origin.session or ""
        problem = (
            f"{target}: not stored, because its project cannot be told and an exclusion might cover"
            f" it. Run `agent-memory settle {shlex.quote(target)}`, then send it again."
        )
        if problem in self.problems:
            return None
        self.problems.append(problem)
        return problem


class Taken(NamedTuple):
    size: int
    problems: list[str]


def take_lines(file: IO[bytes], name: str, take: Callable[[Record], None]) -> Iterator[Taken]:
    """Give each record to `take`, which may raise BadRecordError, and tell how each line went."""
    for number, (line, size) in enumerate(read_lines(_Terminated(file)), 1):  # type: ignore[arg-type]
        damage: Counter[str] = Counter()
        for record in parse_line(line, damage):
            try:
                take(record)
            except BadRecordError as error:
                damage[error.reason] += 1
            except RecursionError:
                damage[TOO_DEEP] += 1
        yield Taken(size, [f"{name}, line {number}: {reason}" for reason in damage])


async def store(batches: Sequence[Batch], redactor: Redactor, sink: Sink) -> int:
    """Returns the turns added. The sink leaves out what has been forgotten."""
    redact_batches(batches, redactor)
    return await sink.commit(batches, [])


class _Terminated:
    """There is no writer to wait for, so the last line counts with or without a newline."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readline(self, limit: int) -> bytes:
        piece = self._file.readline(limit)
        return piece + b"\n" if 0 < len(piece) < limit and piece[-1:] != b"\n" else piece
