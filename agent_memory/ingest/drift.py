"""Detects that an agent has changed its format, from the statistics of its newest files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

from sinks.sqlite.counts import TranscriptReport

FILES_JUDGED = 10
FEW_RECORDS = 10  # a session that was opened and closed may hold this many, and no message
MANY_UNKNOWN = 10
UNKNOWN_SHARE = 0.2  # each release adds a little bookkeeping, which loses nothing


@dataclass(frozen=True)
class Drift:
    """A warning that one agent's newest files are not being understood."""

    agent: str
    version: str | None
    path: str  # of the newest file concerned
    message: str


def detect_drift(readings: Iterable[TranscriptReport]) -> Iterator[Drift]:
    """Yield at most one warning for each agent. Readings must come by agent, newest first."""
    for agent, of_agent in groupby(readings, lambda reading: reading.agent):
        newest = list(islice(filter(_is_informative, of_agent), FILES_JUDGED))
        version = newest[0].census.version if newest else None
        current = [each for each in newest if each.census.version == version]
        problem = (
            _check_messages(current)
            or _check_unknown_records(current)
            or _check_replies(current)
            or _check_shapes(current)
        )
        if problem:
            name = f"{agent} {version or '(version unknown)'}"
            advice = "Its format may have changed; look for a newer agent-memory."
            yield Drift(
                agent=agent,
                version=version,
                path=current[0].path,
                message=f"{name}: {problem}. {advice}",
            )


def _is_informative(reading: TranscriptReport) -> bool:
    """Return whether a file shows anything about the format.

    A session that has only begun, or in which only local commands ran, does not.
    """
    stats = reading.census
    is_long = stats.records > FEW_RECORDS and not stats.context
    return (
        bool(stats.messages)
        or is_long
        or bool(reading.misshapen)
        or _unknown_records(reading).total() > 1
    )


def _unknown_records(reading: TranscriptReport) -> Counter[str]:
    """Count a file's unknown records by kind, with the unreadable ones as one more kind."""
    return Counter(reading.census.unknown) + Counter({"unreadable": reading.unreadable})


def _check_messages(readings: list[TranscriptReport]) -> str | None:
    """Report newest files that gave no messages."""
    silent = list(takewhile(lambda reading: not reading.census.messages, readings))
    return f"its newest {_files(len(silent))} gave no messages" if silent else None


def _check_unknown_records(readings: list[TranscriptReport]) -> str | None:
    """Report a large share of unknown records.

    The newest files are weighed alone first, so that older ones do not dilute them.
    """
    unknown = Counter[str]()
    records = 0
    for files, reading in enumerate(readings, 1):
        unknown += _unknown_records(reading)
        records += max(reading.census.records, _unknown_records(reading).total())
        if not unknown:
            break
        if unknown.total() >= max(MANY_UNKNOWN, UNKNOWN_SHARE * records):
            return (
                f"{unknown.total():,} of {records:,} records in its newest"
                f" {_files(files)} are of unknown kinds ({_commonest_kinds(unknown)})"
            )
    return None


def _check_replies(readings: list[TranscriptReport]) -> str | None:
    """Report newest files that have unknown records and no replies.

    Replies of a new kind may be too few to stand out among the bookkeeping.
    """
    unanswered = list(
        takewhile(lambda each: each.census.unknown and not each.census.replies, readings)
    )
    if len(unanswered) < 2:  # a single session may be waiting for its first reply
        return None
    unknown = sum((Counter(each.census.unknown) for each in unanswered), Counter[str]())
    files = _files(len(unanswered))
    kinds = _commonest_kinds(unknown)
    return f"its newest {files} gave no replies, and records of unknown kinds ({kinds})"


def _check_shapes(readings: list[TranscriptReport]) -> str | None:
    """Report records of a known kind and an unknown shape. Each may be a prompt or a call."""
    if not (count := sum(reading.misshapen for reading in readings)):
        return None
    records = "1 record" if count == 1 else f"{count:,} records"
    return f"{records} in its newest {_files(len(readings))} had an unknown shape"


def _commonest_kinds(unknown: Counter[str]) -> str:
    return ", ".join(kind for kind, _ in unknown.most_common(3))


def _files(count: int) -> str:
    return "file" if count == 1 else f"{count} files"
