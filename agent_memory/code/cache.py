"""What has been worked out from one project's files. Deleting it costs only time."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson

from agent_memory.core.errors import UserError
from sinks.sqlite.database import BUSY_SECONDS, transaction

CACHE_FORMAT = 2  # raised with any change to what is parsed or how it is matched
MAX_BYTES = 256 << 20  # at which it starts afresh

_SCHEMA = """
PRAGMA synchronous = NORMAL;
PRAGMA page_size = 16384;
PRAGMA mmap_size = 268435456;
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, json BLOB NOT NULL);
-- Hashes of the words in a version of a file, or once it is parsed, of the names that it defines.
CREATE TABLE IF NOT EXISTS names (version TEXT PRIMARY KEY, hashes BLOB NOT NULL)
"""


class Cache:
    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self._path = folder / f"{name[-200:]}.v{CACHE_FORMAT}.db"
        if self._path.exists() and self._path.stat().st_size > MAX_BYTES:
            self._path.unlink(missing_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        self._db = sqlite3.connect(self._path, BUSY_SECONDS, isolation_level=None)
        with self._guarded():
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> Any:
        rows = self._rows("SELECT json FROM facts WHERE key = ?", key)
        return orjson.loads(rows[0]) if rows else None

    def put(self, facts: Mapping[str, object], names: Mapping[str, bytes] | None = None) -> None:
        rows = [(key, orjson.dumps(value)) for key, value in facts.items()]
        with self._guarded(), transaction(db := self._db):
            db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)
            db.executemany("INSERT OR REPLACE INTO names VALUES (?, ?)", (names or {}).items())

    def has_names(self, version: str) -> bool:
        return bool(self._rows("SELECT 1 FROM names WHERE version = ?", version))

    def may_define(self, names: Sequence[bytes]) -> list[str]:
        """The versions of files that may have all of these names."""
        where = " AND ".join(["instr(hashes, ?)"] * len(names))
        return self._rows(f"SELECT version FROM names WHERE {where}", *(hashed([n]) for n in names))

    def _rows(self, statement: str, *parameters: object) -> list[Any]:
        with self._guarded():
            return [value for (value,) in self._db.execute(statement, parameters)]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Left alone, its errors would be taken for the store's."""
        try:
            yield
        except sqlite3.Error as error:
            advice = "It is only a cache, which you can delete."
            if not isinstance(error, sqlite3.OperationalError):
                self._path.unlink(missing_ok=True)
                advice = "It was only a cache, and has been deleted. Try again."
            raise UserError(f"{self._path}: {error}. {advice}", "failed") from error


def hashed(names: Iterable[bytes]) -> bytes:
    """Three bytes each: enough to pass over most files, and too few to give a secret away."""
    return b"".join([(each >> 8).to_bytes(3) for each in map(crc32, names)])
