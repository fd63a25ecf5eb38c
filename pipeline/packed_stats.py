"""A compressed list of transcripts, so that a pass's memory hardly depends on their number."""

import pickle
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pipeline.discovery import TranscriptStat

_CHUNK = 128  # transcripts


class PackedStats:
    """A read-only list that takes a tenth of the usual memory. It is quick when read in order."""

    def __init__(self, stats: Sequence[TranscriptStat]) -> None:
        self.total_bytes = sum(stat.size for stat in stats)
        self._sources = [stat.source for stat in stats]
        # These are few, and an error may not survive pickling.
        self._failed = {index: stat for index, stat in enumerate(stats) if stat.transcript.error}
        rows = [None if stat.transcript.error else _row(stat) for stat in stats]
        self._chunks = [
            zlib.compress(pickle.dumps(rows[start : start + _CHUNK]), level=1)
            for start in range(0, len(rows), _CHUNK)
        ]

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> TranscriptStat:
        if index in self._failed:
            return self._failed[index]
        chunk, place = divmod(index, _CHUNK)
        id, *rest = _unpack(self._chunks[chunk])[place]
        return TranscriptStat(id, self._sources[index], *rest)

    def __iter__(self) -> Iterator[TranscriptStat]:
        return map(self.__getitem__, range(len(self)))


def _row(stat: TranscriptStat) -> tuple[object, ...]:
    return stat.id, stat.transcript, stat.signature, stat.size, stat.modified_at


@lru_cache(maxsize=4)  # the read stage and its workers are each in one chunk or two
def _unpack(chunk: bytes) -> Any:
    return pickle.loads(zlib.decompress(chunk))
