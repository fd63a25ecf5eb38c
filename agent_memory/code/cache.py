"""A disposable SQLite cache of what has been computed from one project's files."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson

from agent_memory.core.errors import UserError

BUSY_SECONDS = 30.0  # how long to wait for another process that is writing

CACHE_FORMAT = 3  # raised with any change to what is parsed or how it is matched
MAX_BYTES = 256 << 20  # a larger cache is deleted and built again

_SCHEMA = """
PRAGMA synchronous = NORMAL;
PRAGMA page_size = 16384;
PRAGMA mmap_size = 268435456;
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, json BLOB NOT NULL);
-- Hashes of the words in a version of a file, or once it is parsed, of the names that it defines.
CREATE TABLE IF NOT EXISTS names (version TEXT PRIMARY KEY, hashes BLOB NOT NULL)
"""


class Cache:
    """JSON values by key, and an index of the names in each version of a file."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self._path = folder / f"{name[-200:]}.v{CACHE_FORMAT}.db"
        if self._path.exists() and self._path.stat().st_size > MAX_BYTES:
            self._path.unlink(missing_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        self._db = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
        with self._translating_errors():
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> Any:
        """Return the value that is stored under the key, or None."""
        rows = self._column("SELECT json FROM facts WHERE key = ?", key)
        return orjson.loads(rows[0]) if rows else None

    def put(self, values: Mapping[str, object], names: Mapping[str, bytes] | None = None) -> None:
        """Store values by key, and the result of `hash_names` by version, in one transaction."""
        rows = [(key, orjson.dumps(value)) for key, value in values.items()]
        name_rows = (names or {}).items()
        with self._translating_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)
            self._db.executemany("INSERT OR REPLACE INTO names VALUES (?, ?)", name_rows)

    def has_names(self, version: str) -> bool:
        """Return whether the names of this version of a file are indexed."""
        return bool(self._column("SELECT 1 FROM names WHERE version = ?", version))

    def versions_with_names(self, names: Sequence[bytes]) -> list[str]:
        """Return the versions of files that may have all of these names."""
        where = " AND ".join(["instr(hashes, ?)"] * len(names))
        hashes = [hash_names([name]) for name in names]
        return self._column(f"SELECT version FROM names WHERE {where}", *hashes)

    def _column(self, statement: str, *parameters: object) -> list[Any]:
        with self._translating_errors():
            return [value for (value,) in self._db.execute(statement, parameters)]

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Raise SQLite's errors as the cache's, or they would be taken for the store's."""
        try:
            yield
        except sqlite3.Error as error:
            advice = "It is only a cache, which you can delete."
            if not isinstance(error, sqlite3.OperationalError):
                self._path.unlink(missing_ok=True)
                advice = "It was only a cache, and has been deleted. Try again."
            raise UserError(f"{self._path}: {error}. {advice}", "failed") from error


def hash_names(names: Iterable[bytes]) -> bytes:
    """Hash each name to three bytes: enough to skip most files, and too few to reveal a secret."""
    return b"".join([(each >> 8).to_bytes(3) for each in map(crc32, names)])
