"""What is remembered of teammates' edits when their project is unshared."""

SQL = """
CREATE TABLE withdrawn_authors (    -- on a server, with its accounts
    digest TEXT PRIMARY KEY,        -- of a version, an event or an iteration that was removed
    author TEXT NOT NULL            -- the member, or the identity under one, who wrote it
);

CREATE TABLE memory_kept_versions ( -- on a machine: teammates' that the server may no longer have
    memory TEXT NOT NULL,
    stamp TEXT NOT NULL,
    PRIMARY KEY (memory, stamp)
)
"""
