"""Finds the transcripts that have changed, at the cost of one stat call for each file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.privacy.policy import Policy
from pipeline.protocols import CursorSummary, Source, Transcript
from pipeline.text import digest


@dataclass(frozen=True, slots=True)
class TranscriptStat:
    """A transcript's size, time and signature at one moment, taken without reading it."""

    id: str
    source: Source
    transcript: Transcript
    signature: str
    size: int
    modified_at: int

    def is_due(self, summaries: Mapping[str, CursorSummary], now: int) -> bool:
        """Return whether the transcript has changed or is ready for a retry."""
        summary = summaries.get(self.id)
        if summary is None or summary.signature != self.signature:
            return True
        return summary.retry_at is not None and summary.retry_at <= now


def stat_transcript(source: Source, transcript: Transcript, policy: Policy) -> TranscriptStat:
    """Stat a transcript's files.

    The signature also changes with the source's version and with the exclusions.
    """
    facts: list[object] = [source.version, policy.revision, transcript.revision]
    size = 0
    modified_at = transcript.modified_at
    for path in transcript.files:
        try:
            status = os.stat(path)
        except OSError:
            continue
        facts.append((path, status.st_ino, status.st_size, status.st_mtime_ns))
        size += status.st_size
        modified_at = max(modified_at, status.st_mtime_ns // 1_000_000)
    return TranscriptStat(
        id=f"{source.runtime}:{transcript.native_id}",
        source=source,
        transcript=transcript,
        signature=f"{digest(repr(facts)):x}",
        size=size,
        modified_at=modified_at,
    )


def discover_all(sources: Iterable[Source], policy: Policy) -> list[TranscriptStat]:
    """Return every transcript of the sources, newest first."""
    found = [
        stat_transcript(source, each, policy) for source in sources for each in source.discover()
    ]
    return sorted(found, key=lambda stat: -stat.modified_at)


def file_signature(path: str | os.PathLike[str]) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file does, or None if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
