"""Opens a PostgreSQL database, migrates its schemas, and begins transactions in them.

Each space is a schema. A *part* is a group of tables in a space, such as history, with its own
migrations and its own lock. Every transaction checks its part's version in the round trip that
begins it, so a server notices at once when another has upgraded the database.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from psycopg import errors, sql
from xxhash import xxh3_64_intdigest

from sinks.errors import StoreError
from sinks.postgres.pool import BUSY_SECONDS, Connection, Pool

SCHEMA_PREFIX = "agent_memory_"
EMPTY_SPACE = "empty"  # never written: what a reader sees of a space that is not made yet
OLDEST_PGVECTOR = (0, 8)  # the first whose index scans go on until a filter is satisfied

_VERSIONS = """
CREATE SCHEMA IF NOT EXISTS agent_memory;
CREATE TABLE agent_memory.versions (
    space TEXT NOT NULL,
    part TEXT NOT NULL,
    version INTEGER NOT NULL,       -- the number of steps that it has been through
    PRIMARY KEY (space, part)
)
"""
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Each statement sees what the lock's last holder wrote. A server that hangs loses the lock.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '2min'"
)


class Postgres:
    """One database, which is set up when it is first opened. Safe to share between threads."""

    def __init__(self, url: str) -> None:
        self.pool = Pool(url)
        try:
            with self.pool.transaction(f"{_WRITE}; {_lock('setup')}") as (db, _):
                _check_encoding(db)
                self.extensions = _install_pgvector(db)
                if db.execute("SELECT to_regclass('agent_memory.versions')").fetchone() == (None,):
                    db.execute(_VERSIONS)
        except BaseException:
            self.close()
            raise

    def spaces(self) -> list[str]:
        """Return the names of the spaces that have been written to."""
        with self.pool.transaction(_READ) as (db, _):
            rows = db.execute("SELECT DISTINCT space FROM agent_memory.versions").fetchall()
        return sorted(space for (space,) in rows if space != EMPTY_SPACE)

    def close(self) -> None:
        self.pool.close()


class Tables:
    """One part of one space. The first write creates its tables, and any use migrates them.

    `steps` are SQL scripts. Append only: a released step never changes.
    """

    def __init__(self, postgres: Postgres, space: str, part: str, steps: Sequence[str]) -> None:
        self._postgres = postgres
        self._space = space
        self._part = part
        self._steps = steps
        self.schema = sql.Identifier(SCHEMA_PREFIX + space).as_string()
        self._lock_name = f"{space} {part}"
        self._enter = (
            sql.SQL("""SET LOCAL jit = off; SET LOCAL search_path = {}, {};
                       SELECT coalesce(max(version), 0) FROM agent_memory.versions
                       WHERE space = {} AND part = {}""")
            .format(sql.SQL(self.schema), sql.Identifier(postgres.extensions), space, part)
            .as_string()
        )

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that sees one consistent state, whatever is written meanwhile."""
        return self._transaction(_READ, creating=self._space == EMPTY_SPACE)

    def writing(
        self, exclusive: bool = True, wait_seconds: float = BUSY_SECONDS
    ) -> AbstractContextManager[Connection]:
        """Begin a transaction that holds the part's write lock.

        Writers that are not `exclusive` can run beside each other, but not beside one that is.
        """
        timeout = f"SET LOCAL lock_timeout = {max(1, round(wait_seconds * 1000))}"
        return self._transaction(f"{_WRITE}; {timeout}; {_lock(self._lock_name, exclusive)}", True)

    def exists(self) -> bool:
        """Return whether the tables have been created."""
        with self._postgres.pool.transaction(f"{_READ}; {self._enter}") as (_, (version,)):
            return bool(version)

    def migrate(self) -> None:
        """Run the steps that are still due. A second caller waits, and then finds none."""
        opening = f"{_WRITE}; {_lock(self._lock_name)}; {self._enter}"
        with self._postgres.pool.transaction(opening) as (db, (version,)):
            if self._is_current(version):
                return
            if not version:  # another part may be making the schema too
                db.execute(_lock(self._space))
                # IF NOT EXISTS would go by a cache that was filled before the wait.
                find = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
                if not db.execute(find, (SCHEMA_PREFIX + self._space,)).fetchone():
                    db.execute(f"CREATE SCHEMA {self.schema}")
            for step in self._steps[version:]:
                db.execute(step)
            db.execute(
                """INSERT INTO agent_memory.versions VALUES (%s, %s, %s)
                   ON CONFLICT (space, part) DO UPDATE SET version = excluded.version""",
                (self._space, self._part, len(self._steps)),
            )

    @contextmanager
    def _transaction(self, begin: str, creating: bool) -> Iterator[Connection]:
        """Begin a transaction, first migrating the tables if they are out of date."""
        with self._postgres.pool.transaction(f"{begin}; {self._enter}") as (db, (version,)):
            if self._is_current(version):
                yield db
                return
        if version or creating:
            self.migrate()
            retry: AbstractContextManager[Connection] = self._transaction(begin, creating)
        else:
            retry = Tables(self._postgres, EMPTY_SPACE, self._part, self._steps).reading()
        with retry as db:
            yield db

    def _is_current(self, version: int) -> bool:
        """Return whether no step is due. Raise StoreError if the tables are too new."""
        if version > len(self._steps):
            raise StoreError(
                f"The database was written by a newer agent-memory ({self._part} format {version};"
                f" this version reads up to {len(self._steps)}). Upgrade agent-memory. The database"
                " was not changed."
            )
        return version == len(self._steps)


def _lock(name: str, exclusive: bool = True) -> str:
    """Return a statement that takes a named lock until the transaction ends."""
    key = xxh3_64_intdigest(f"{SCHEMA_PREFIX}{name}".encode()) >> 1
    return f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({key})"


def _check_encoding(db: Connection) -> None:
    if db.info.parameter_status("server_encoding") != "UTF8":
        raise StoreError(
            "The database cannot hold all text. Make one that can, with"
            " `createdb --encoding UTF8 --template template0 NAME`."
        )


def _install_pgvector(db: Connection) -> str:
    """Turn pgvector on if need be, check its version, and return the schema that it is in."""
    find = """SELECT nspname, extversion FROM pg_extension
              JOIN pg_namespace ON pg_namespace.oid = extnamespace WHERE extname = 'vector'"""
    if not db.execute(find).fetchone():
        if not db.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").rowcount:
            raise StoreError(
                "PostgreSQL lacks the pgvector extension. Install it on the database's machine"
                f" (the package is postgresql-{db.info.server_version // 10000}-pgvector on Debian"
                " and Ubuntu, and pgvector in Homebrew and conda-forge)."
            )
        try:
            db.execute("CREATE EXTENSION vector")
        except errors.InsufficientPrivilege:
            raise StoreError(
                "This user may not turn pgvector on. As a superuser, run"
                " `CREATE EXTENSION vector` in this database."
            ) from None
    [(schema, version)] = db.execute(find)
    if tuple(map(int, version.split(".")[:2])) < OLDEST_PGVECTOR:
        raise StoreError(
            f"pgvector {version} is too old. Install {'.'.join(map(str, OLDEST_PGVECTOR))} or"
            " later, and run `ALTER EXTENSION vector UPDATE` in this database."
        )
    return str(schema)
