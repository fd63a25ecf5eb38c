"""A quick test of whether another session may have got past the error of a failed command.

Opening the store takes several times as long as a hook may, so this comes first. It errs towards
yes, and nothing that it reads is shown.
"""

import os

from agent_memory.runtime.session_state import SessionState
from pipeline.error_lines import checksum, errors_in

# A key's words are lower-case letters and digits, which FTS5 takes as they are.
# The flag is `sinks.rows.FAILED`, which is slow to import. A directory in which no session has
# begun may be in any project, and a session that is yet to be examined may have fixed any error.
_FIXED_IN_THIS_PROJECT = """
SELECT 1 FROM tool_words CROSS JOIN turns CROSS JOIN sessions
WHERE tool_words MATCH ?1 AND turns.id = tool_words.rowid AND flags & 2
    AND sessions.id = turns.session AND name != ?2
    AND coalesce((SELECT instr(checksums, ?4) FROM fixed_errors
                  WHERE session = sessions.id AND seq = sessions.seq), 1)
    AND (project IN (SELECT project FROM sessions WHERE cwd = ?3)
         OR NOT EXISTS (SELECT 1 FROM sessions WHERE cwd = ?3))
LIMIT 1"""


def errors_to_look_up(
    folder: str, directory: str, session: str, command: str, output: str
) -> dict[str, str]:
    """Return the errors that another session may have fixed. A session is given each only once."""
    errors = errors_in(output, command)
    database = os.path.join(folder, "history.db")
    if not (errors and os.path.exists(database)):
        return {}
    fixed = _perhaps_fixed(database, list(errors), directory, session)
    if not fixed:
        return {}
    with SessionState(folder, session) as state:
        return {key: errors[key] for key in fixed if state.record_error(key)}


def _perhaps_fixed(database: str, keys: list[str], directory: str, session: str) -> list[str]:
    """Return the keys of the errors that another session of the project may have got past."""
    import _sqlite3  # `sqlite3` adds only dates to this, and takes a tenth of the hook's time

    caller = [text.encode(errors="replace").decode() for text in (session, directory)]
    db = _sqlite3.connect(database, timeout=1)
    try:
        if not db.execute("PRAGMA table_info (fixed_errors)").fetchone():
            return []  # the store has not been opened since an upgrade
        return [
            key
            for key in keys
            if db.execute(_FIXED_IN_THIS_PROJECT, (key, *caller, checksum(key))).fetchone()
        ]
    finally:
        db.close()
