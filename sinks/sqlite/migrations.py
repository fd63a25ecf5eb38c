"""History's schema in SQLite, as numbered steps. Append only: a released step never changes.

A database's `user_version` is the number of steps that it has been through.
"""

import sqlite3
from collections.abc import Callable

from pipeline.windows_paths import posix_path
from sinks.rows import hashed_project

Step = Callable[[sqlite3.Connection], None]


def script(statements: str) -> Step:
    """Return a step that runs SQL statements, each of which ends its line with a semicolon.

    It avoids `executescript`, which would commit the migration's transaction.
    """

    def step(db: sqlite3.Connection) -> None:
        for statement in statements.split(";\n"):
            db.execute(statement)

    return step


_M001 = """
CREATE TABLE counters (
    seq INTEGER NOT NULL,           -- of the last change; each changed row carries its own
    last_turn INTEGER NOT NULL,     -- turn ids are never used twice
    needs_scrub INTEGER NOT NULL    -- text was removed, and the files may still hold it
);
INSERT INTO counters VALUES (0, 0, 0);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,      -- <runtime>:<native id>
    agent TEXT NOT NULL,
    native_id TEXT NOT NULL,
    tag TEXT NOT NULL,              -- the first part of its turns' refs
    cwd TEXT,
    project TEXT,
    branch TEXT,
    title TEXT,                     -- the agent's own; '' once withheld by `forget`
    parent TEXT,                    -- a name, which may not be in this table
    relation TEXT,
    started_at INTEGER,
    updated_at INTEGER,
    ended INTEGER NOT NULL,         -- by a hook, and not grown since
    last_position INTEGER NOT NULL,
    aligned_to INTEGER NOT NULL,    -- when a transcript is read again, the turns after this ...
    aligning_until INTEGER NOT NULL,  -- ... up to this have not been met yet
    seq INTEGER NOT NULL
);
CREATE INDEX sessions_by_tag ON sessions (tag);
CREATE INDEX sessions_by_time ON sessions (updated_at);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    key INTEGER NOT NULL,           -- what the source calls it now
    ref INTEGER NOT NULL,           -- from its first key, and never changed
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    flags INTEGER NOT NULL,         -- see rows.py
    digest INTEGER NOT NULL,        -- of the text
    block INTEGER NOT NULL,         -- with start and size, where the text is; 0 for a message
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    call INTEGER NOT NULL,          -- the same for a tool call and its result, or 0
    seq INTEGER NOT NULL
);
CREATE INDEX turns_in_order ON turns (session, position);
CREATE INDEX messages_in_order ON turns (session, position, kind, at, flags)
    WHERE kind IN ('user', 'assistant') AND NOT flags & 16;

CREATE TABLE messages (turn INTEGER PRIMARY KEY, branch TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE blocks (id INTEGER PRIMARY KEY, session INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX blocks_by_session ON blocks (session);
CREATE VIRTUAL TABLE words USING fts5 (
    text, content = '', tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
INSERT INTO words (words, rank) VALUES ('automerge', 10);

CREATE TABLE effects (
    turn INTEGER NOT NULL,          -- a tool call
    action TEXT NOT NULL,
    target TEXT NOT NULL,           -- a path in its checkout, a command's start, or an issue
    failed INTEGER,                 -- NULL: as the call's result says
    project TEXT,                   -- NULL: the session's
    seq INTEGER NOT NULL,
    UNIQUE (turn, action, target)
);
CREATE INDEX fetches ON effects (target) WHERE action = 'fetch';

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- the oldest answers searches, the newest is filling
    name TEXT NOT NULL,
    center BLOB                     -- float32; signs are taken relative to it
);
CREATE TABLE backlog (at INTEGER NOT NULL, turn INTEGER NOT NULL, PRIMARY KEY (at, turn))
    WITHOUT ROWID;
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    model INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    start INTEGER NOT NULL,         -- of the chunk, in characters
    signs BLOB NOT NULL,
    scale REAL NOT NULL,
    data BLOB NOT NULL              -- int8
);
CREATE INDEX vectors_by_turn ON vectors (turn);
CREATE INDEX vector_signs ON vectors (model, id, turn, signs);

CREATE TABLE cursors (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    version INTEGER NOT NULL,
    signature TEXT NOT NULL,
    skipped TEXT NOT NULL,          -- JSON: a count for each reason
    census TEXT NOT NULL,           -- JSON
    modified_at INTEGER NOT NULL,
    cwd TEXT,
    project TEXT,
    error TEXT,
    attempts INTEGER NOT NULL,
    retry_at INTEGER,
    state BLOB
);
CREATE TABLE aliases (directory TEXT PRIMARY KEY, project TEXT NOT NULL);

-- What `forget` removed, and so must not be stored again. A NULL matches anything.
CREATE TABLE forgotten (
    session TEXT,
    project TEXT,
    key INTEGER,
    digest INTEGER,
    since INTEGER,
    until INTEGER,
    seq INTEGER NOT NULL
);
CREATE INDEX forgotten_by_key ON forgotten (key)
"""

_M002 = """
-- The member who shared it. Only a team server's sessions have one.
ALTER TABLE sessions ADD COLUMN author TEXT;

-- On a team server, the sessions that their authors have forgotten.
CREATE TABLE withheld (session TEXT NOT NULL, author TEXT NOT NULL, PRIMARY KEY (session, author));

-- On a member's machine, how far each session has been sent. See uploads.py.
CREATE TABLE uploads (
    recipient TEXT NOT NULL,
    session TEXT NOT NULL,
    scope TEXT NOT NULL,
    project TEXT NOT NULL,
    sent INTEGER NOT NULL,
    sending INTEGER NOT NULL,
    position INTEGER NOT NULL,
    problem TEXT,
    retry_at INTEGER NOT NULL,
    PRIMARY KEY (recipient, session)
)
"""

_M003 = """
-- A fingerprint of each value that was redacted from a session. See repeats.py.
CREATE TABLE secrets (
    session INTEGER NOT NULL,
    shape TEXT NOT NULL,
    length INTEGER NOT NULL,
    hash INTEGER NOT NULL,          -- keyed, and the key is not in this file
    pending INTEGER NOT NULL,       -- the session's earlier turns may still hold the value
    PRIMARY KEY (session, hash)
) WITHOUT ROWID;
CREATE INDEX pending_secrets ON secrets (session) WHERE pending;
CREATE TRIGGER secrets_go_with_session AFTER DELETE ON sessions
    BEGIN DELETE FROM secrets WHERE session = old.id; END;
CREATE INDEX IF NOT EXISTS sessions_by_parent ON sessions (parent) WHERE parent NOTNULL;

CREATE TABLE redaction (
    version INTEGER NOT NULL,       -- of the rules that everything stored has been through
    key_id INTEGER NOT NULL,        -- tells the key of the fingerprints from any other
    rescanning INTEGER NOT NULL,    -- the version of the last rescan ...
    rescanned_to INTEGER NOT NULL   -- ... and the last session that it did, or 0 if it finished
);
INSERT INTO redaction VALUES (0, 0, 0, 0)
"""

_M004 = """
-- Where a tool call's name and arguments are in its text. See pipeline/calls.py.
ALTER TABLE turns ADD COLUMN layout TEXT NOT NULL DEFAULT ''
"""


def _m004(db: sqlite3.Connection) -> None:
    """Add layouts, and spell the projects that are Windows directories as capture does."""
    script(_M004)(db)
    aliases = dict(db.execute("SELECT directory, project FROM aliases"))
    projects = db.execute("SELECT DISTINCT project FROM sessions WHERE project NOTNULL").fetchall()
    for (old,) in projects:
        if (path := posix_path(old)) == old:
            continue
        new = aliases.get(path, path)
        [(seq,)] = db.execute("UPDATE counters SET seq = seq + 1 RETURNING seq").fetchall()
        db.execute("UPDATE sessions SET project = ?, seq = ? WHERE project = ?", (new, seq, old))
        sql = "UPDATE forgotten SET project = ? WHERE project IN (?, ?)"
        db.execute(sql, (hashed_project(new), old, hashed_project(old)))


_M005 = """
-- The index of tool use. It is filled afterwards, a portion at a time. See sinks/tools/index.py.
CREATE VIRTUAL TABLE tool_words USING fts5 (
    text, content = '', detail = none, columnsize = 0, tokenize = ascii
);
INSERT INTO tool_words (tool_words, rank) VALUES ('automerge', 16);
CREATE TABLE stale_tool_turns (turn INTEGER PRIMARY KEY);
ALTER TABLE counters ADD COLUMN tools_indexed_to INTEGER NOT NULL DEFAULT 0
"""

_M006 = "CREATE INDEX IF NOT EXISTS edits ON effects (target) WHERE action = 'edit'"

_M007 = """
-- They find the turns of a very long session, and cost other sessions nothing. See lookup.py.
CREATE INDEX IF NOT EXISTS late_refs ON turns (session, ref) WHERE position > 10000;
CREATE INDEX IF NOT EXISTS late_changed_keys ON turns (session, key)
    WHERE position > 10000 AND key & 1099511627775 != ref
"""

_M008 = """
-- It lets a hook end early, and can be made again. See agent_memory/ingest/fixed_errors.py.
CREATE TABLE IF NOT EXISTS fixed_errors (
    session INTEGER PRIMARY KEY,
    seq INTEGER NOT NULL,           -- the session's, when it was examined
    checksums TEXT NOT NULL         -- of the errors that it got past
)
"""

_M009 = """
-- A search looks up the sessions of thousands of messages, which is quicker here than in `turns`.
CREATE INDEX IF NOT EXISTS message_sessions ON turns (id, session)
    WHERE kind IN ('user', 'assistant') AND NOT flags & 16
"""

MIGRATIONS: list[Step] = [
    script(_M001),
    script(_M002),
    script(_M003),
    _m004,
    script(_M005),
    script(_M006),
    script(_M007),
    script(_M008),
    script(_M009),
]
