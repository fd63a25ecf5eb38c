"""A knowledge database that applies the removal log first, so it never shows forgotten text."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from agent_memory.core.home import Home
from agent_memory.store.knowledge import Sql, SqliteDatabase, SqliteSql
from pipeline.clock import Clock, now
from sinks.sqlite.database import transaction
from sinks.sqlite.removal.removal_log import RemovalLog, RemovalRecord, applied_size, note_applied

# Removes what the records name from every subject, and returns whether it removed anything.
ApplyMarks = Callable[[Sql, Home, list[RemovalRecord]], bool]


class ForgetGuard(SqliteDatabase):
    """Applies the removal log's new records before each transaction."""

    def __init__(self, home: Home, apply_marks: ApplyMarks, clock: Clock = now) -> None:
        super().__init__(home.knowledge, clock)
        self._home = home
        self._apply_marks = apply_marks
        self._removal_log = RemovalLog(home.folder)
        self._size_without_memories = 0

    def reading(self) -> AbstractContextManager[Sql]:
        self.catch_up()
        return super().reading()

    def writing(self) -> AbstractContextManager[Sql]:
        self.catch_up(creating=True)
        return super().writing()

    def catch_up(self, creating: bool = False) -> None:
        """Apply the records that this database has not yet applied.

        `creating` says that the caller is about to write, and so to create a missing database.
        """
        if not self._removal_log.size():
            return
        if not (creating or self.exists() or self._has_memory_marks()):
            return
        with self.connected() as db:
            if db.in_transaction or not self._removal_log.is_ahead_of(db):
                return
            with self._removal_log.applying(), transaction(db):
                records, size = self._removal_log.read(applied_size(db))
                if self._apply_marks(SqliteSql(db, self._clock), self._home, records):
                    self._removal_log.note_scrub_due()
                note_applied(db, size)

    def _has_memory_marks(self) -> bool:
        """Return whether the log names a forgotten memory.

        Its mark keeps it from being imported again, even if the database has been deleted.
        """
        if self._removal_log.size() == self._size_without_memories:
            return False
        records, size = self._removal_log.read()
        if any(record.memories for record in records):
            return True
        self._size_without_memories = size
        return False
