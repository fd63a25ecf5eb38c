"""Tasks that a team shares: a server's record of changes, and a machine's copies."""

SQL = """
CREATE TABLE task_changes (         -- on a server. A row outlives its task, to say that it went
    task TEXT PRIMARY KEY,
    number BIGINT NOT NULL,         -- of its latest change
    member TEXT NOT NULL,           -- who created it, or handed it over
    receipt TEXT                    -- of the machine that took it back
);
CREATE INDEX task_changes_in_order ON task_changes (number);

-- Only a key that no caller chose expires.
ALTER TABLE task_requests ADD COLUMN expires_at BIGINT;
CREATE INDEX task_requests_by_expiry ON task_requests (expires_at);

CREATE TABLE task_copies (          -- on a machine: the tasks that only the server may change
    task TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    shared_as TEXT NOT NULL,        -- its project, as the server knows it
    is_own INTEGER NOT NULL,
    state TEXT NOT NULL
);

CREATE TABLE task_source (          -- one row: where the copies are from, and how far they go
    server TEXT NOT NULL,
    member TEXT NOT NULL,
    receipt TEXT NOT NULL,
    cursors TEXT NOT NULL           -- JSON: a change's number for each scope
);

CREATE TABLE task_forgettings (     -- what the server has yet to forget
    id TEXT PRIMARY KEY,            -- a task's, or that and /<the number of an event>
    scope TEXT NOT NULL
);

CREATE TABLE task_redactions (      -- what the server has yet to redact
    task TEXT NOT NULL,
    digest TEXT NOT NULL,           -- of the text as it was
    text TEXT NOT NULL,
    scope TEXT NOT NULL,
    PRIMARY KEY (task, digest)
);

CREATE TABLE task_doubts (          -- each holder's last write, if it got no answer
    holder TEXT PRIMARY KEY,
    digest BIGINT NOT NULL,
    key TEXT NOT NULL
)
"""
