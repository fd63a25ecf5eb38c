"""Which transcripts have changed, at the cost of a stat for each file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.privacy.policy import Policy
from pipeline.protocols import Mark, Source, Transcript
from pipeline.text import digest


@dataclass(frozen=True, slots=True)
class Sighting:
    """A transcript as it looked from outside at one moment."""

    id: str
    source: Source
    transcript: Transcript
    signature: str
    size: int
    modified_at: int

    def is_due(self, marks: Mapping[str, Mark], now: int) -> bool:
        mark = marks.get(self.id)
        if mark is None or mark.signature != self.signature:
            return True
        return mark.retry_at is not None and mark.retry_at <= now


def sight(source: Source, transcript: Transcript, policy: Policy) -> Sighting:
    facts: list[object] = [source.version, policy.revision, transcript.revision]
    size, modified_at = 0, transcript.modified_at
    for path in transcript.files:
        try:
            status = os.stat(path)
        except OSError:
            continue
        facts.append((path, status.st_ino, status.st_size, status.st_mtime_ns))
        size += status.st_size
        modified_at = max(modified_at, status.st_mtime_ns // 1_000_000)
    id = f"{source.runtime}:{transcript.native_id}"
    return Sighting(id, source, transcript, f"{digest(repr(facts)):x}", size, modified_at)


def survey(sources: Iterable[Source], policy: Policy) -> list[Sighting]:
    """Every transcript there is, newest first."""
    found = [sight(source, each, policy) for source in sources for each in source.discover()]
    return sorted(found, key=lambda sighting: -sighting.modified_at)


def stamp_of(path: str | os.PathLike[str]) -> tuple[int, int, int] | None:
    """Differs whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
