"""The knowledge database as it is opened for use: it never shows what has been forgotten."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from agent_memory.core.home import Home
from agent_memory.store.knowledge import Sql, SqliteDatabase
from pipeline.clock import Clock, now
from sinks.sqlite.marks import RemovalLog, RemovalRecord, applied, note_applied

# Removes what the records name from every subject, and returns whether it removed anything.
ApplyMarks = Callable[[Sql, Home, list[RemovalRecord]], bool]


class ForgetGuard(SqliteDatabase):
    """Applies any new marks before each transaction."""

    def __init__(self, home: Home, apply_marks: ApplyMarks, clock: Clock = now) -> None:
        super().__init__(home.knowledge, clock)
        self._home = home
        self._apply_marks = apply_marks
        self._marks = RemovalLog(home.folder)
        self._size_without_memories = 0

    def reading(self) -> AbstractContextManager[Sql]:
        self.catch_up()
        return super().reading()

    def writing(self) -> AbstractContextManager[Sql]:
        self.catch_up(creating=True)
        return super().writing()

    def catch_up(self, creating: bool = False) -> None:
        """Apply the records that this database has not yet applied."""
        if not (self._marks.size() and (creating or self.exists() or self._has_memory_marks())):
            return
        with self.connected() as db:
            if db.in_transaction or not self._marks.are_ahead_of(db):
                return
            with super().writing() as sql:
                records, size = self._marks.read(applied(db))
                if self._apply_marks(sql, self._home, records):
                    self._marks.note_scrub_due()
                note_applied(db, size)

    def _has_memory_marks(self) -> bool:
        """These keep a memory from being imported again, even if the database has been deleted."""
        if self._marks.size() == self._size_without_memories:
            return False
        records, size = self._marks.read()
        if any(record.memories for record in records):
            return True
        self._size_without_memories = size
        return False
