"""The failures that are no bug of ours, and how to say each."""

import errno
import sqlite3

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import printable
from sinks.errors import StoreError
from sinks.sqlite.database import explain

EXPECTED_ERRORS = (UserError, StoreError, sqlite3.Error, OSError)


def error_json(error: Exception, home: Home) -> dict[str, object]:
    known = {"code": error.code, **error.details} if isinstance(error, UserError) else {}
    return {"error": {"code": "failed", **known, "message": error_message(error, home)}}


def error_message(error: Exception, home: Home) -> str:
    """The cause, and the next step."""
    if isinstance(error, sqlite3.Error):
        return explain(error, home.history)
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free some space, then try again; nothing already stored is lost." * is_full
        return printable(f"{place}{error.strerror}.{advice}")
    return printable(str(error))
