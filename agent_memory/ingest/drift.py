"""Signs that an agent has changed its format, from the census of its newest files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

from sinks.sqlite.counts import Reading

FILES_JUDGED = 10
FEW_RECORDS = 10  # a session that was opened and closed may hold this many, and no message
MANY_UNKNOWN = 10
UNKNOWN_SHARE = 0.2  # each release adds a little bookkeeping, which loses nothing


@dataclass(frozen=True)
class Drift:
    agent: str
    version: str | None
    path: str  # of the newest file concerned
    message: str


def drifts(readings: Iterable[Reading]) -> Iterator[Drift]:
    """Readings come by agent, newest first."""
    for agent, its in groupby(readings, lambda reading: reading.agent):
        newest = list(islice(filter(_is_telling, its), FILES_JUDGED))
        version = newest[0].census.version if newest else None
        current = [each for each in newest if each.census.version == version]
        if problem := _silence(current) or _strangeness(current) or _no_replies(current):
            name = f"{agent} {version or '(version unknown)'}"
            advice = "Its format may have changed; look for a newer agent-memory."
            yield Drift(agent, version, current[0].path, f"{name}: {problem}. {advice}")


def _is_telling(reading: Reading) -> bool:
    """A session that has only begun, or in which only local commands ran, says nothing."""
    census = reading.census
    is_long = census.records > FEW_RECORDS and not census.context
    return bool(census.messages) or is_long or _strange(reading).total() > 1


def _strange(reading: Reading) -> Counter[str]:
    return Counter(reading.census.unknown) + Counter({"unreadable": reading.unreadable})


def _silence(readings: list[Reading]) -> str | None:
    silent = list(takewhile(lambda reading: not reading.census.messages, readings))
    return f"its newest {_files(len(silent))} gave no messages" if silent else None


def _strangeness(readings: list[Reading]) -> str | None:
    """The newest files are weighed alone first, so that older ones do not dilute them."""
    unknown, records = Counter[str](), 0
    for files, reading in enumerate(readings, 1):
        unknown += _strange(reading)
        records += max(reading.census.records, _strange(reading).total())
        if not unknown:
            break
        if unknown.total() >= max(MANY_UNKNOWN, UNKNOWN_SHARE * records):
            return (
                f"{unknown.total():,} of {records:,} records in its newest"
                f" {_files(files)} are of unknown kinds ({_kinds(unknown)})"
            )
    return None


def _no_replies(readings: list[Reading]) -> str | None:
    """Replies of a new kind may be too few to stand out among the bookkeeping."""
    mute = list(takewhile(lambda each: each.census.unknown and not each.census.replies, readings))
    if len(mute) < 2:  # one may be waiting for its first
        return None
    unknown = sum((Counter(each.census.unknown) for each in mute), Counter[str]())
    files = _files(len(mute))
    return f"its newest {files} gave no replies, and records of unknown kinds ({_kinds(unknown)})"


def _kinds(unknown: Counter[str]) -> str:
    return ", ".join(kind for kind, _ in unknown.most_common(3))


def _files(count: int) -> str:
    return "file" if count == 1 else f"{count} files"
