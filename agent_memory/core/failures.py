"""The exceptions that are expected rather than bugs, and the message for each."""

import errno
import sqlite3

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import printable
from sinks.errors import StoreError
from sinks.sqlite.database import explain

EXPECTED_ERRORS = (UserError, StoreError, sqlite3.Error, OSError)


def error_json(error: Exception, home: Home) -> dict[str, object]:
    """Return an expected error as the object that `--json` prints."""
    details = {"code": error.code, **error.details} if isinstance(error, UserError) else {}
    return {"error": {"code": "failed", **details, "message": error_message(error, home)}}


def error_message(error: Exception, home: Home) -> str:
    """Return a message that gives an expected error's cause and the next step."""
    if isinstance(error, sqlite3.Error):
        return explain(error, home.history)
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        message = f"{place}{error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += " Free some space, then try again; nothing already stored is lost."
        return printable(message)
    return printable(str(error))
