"""The failures that are no bug of ours, and how to say each."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import printable
from sinks.sqlite.database import REPAIR_ADVICE, DamagedError, StoreError, explain

EXPECTED = (UserError, StoreError, sqlite3.Error, OSError)


@contextmanager
def blaming_damage(home: Home) -> Iterator[None]:
    """Raise DamagedError in place of an unexpected error, if the store turns out to be damaged.

    SQLite has no checksums, so it can return damaged rows that then break any code at all.
    """
    try:
        yield
    except EXPECTED:
        raise
    except Exception as error:
        from agent_memory.archive.integrity import damaged_files  # seldom needed

        found = None
        with suppress(*EXPECTED):
            found = next(damaged_files(home), None)
        if found:
            raise DamagedError(f"{found[0]} is damaged: {found[1]}. {REPAIR_ADVICE}") from error
        raise


def as_json(error: Exception, home: Home) -> dict[str, object]:
    known = {"code": error.code, **error.details} if isinstance(error, UserError) else {}
    return {"error": {"code": "failed", **known, "message": describe(error, home)}}


def describe(error: Exception, home: Home) -> str:
    """The cause, and the next step."""
    if isinstance(error, sqlite3.Error):
        return explain(error, home.store)
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free some space, then try again; nothing already stored is lost." * is_full
        return printable(f"{place}{error.strerror}.{advice}")
    return printable(str(error))
