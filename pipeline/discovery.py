"""Which transcripts have changed, at the cost of a stat for each file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.privacy.policy import Policy
from pipeline.protocols import CursorSummary, Source, Transcript
from pipeline.text import digest


@dataclass(frozen=True, slots=True)
class TranscriptStat:
    """A transcript as it looked from outside at one moment."""

    id: str
    source: Source
    transcript: Transcript
    signature: str
    size: int
    modified_at: int

    def is_due(self, marks: Mapping[str, CursorSummary], now: int) -> bool:
        mark = marks.get(self.id)
        if mark is None or mark.signature != self.signature:
            return True
        return mark.retry_at is not None and mark.retry_at <= now


def stat_transcript(source: Source, transcript: Transcript, policy: Policy) -> TranscriptStat:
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
    return TranscriptStat(id, source, transcript, f"{digest(repr(facts)):x}", size, modified_at)


def discover_all(sources: Iterable[Source], policy: Policy) -> list[TranscriptStat]:
    """Every transcript there is, newest first."""
    found = [
        stat_transcript(source, each, policy) for source in sources for each in source.discover()
    ]
    return sorted(found, key=lambda sighting: -sighting.modified_at)


def file_signature(path: str | os.PathLike[str]) -> tuple[int, int, int] | None:
    """Differs whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
