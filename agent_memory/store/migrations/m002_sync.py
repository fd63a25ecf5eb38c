"""What `sync` knows of each entry that it has met. It holds hashes, and none of the text."""

SQL = """
CREATE TABLE sync_ledger (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    file TEXT NOT NULL,             -- a hash, as are the next three
    heading TEXT NOT NULL,
    body TEXT,                      -- that memory is in step with; NULL until it has been
    read TEXT,                      -- the body that an agent last recorded from, to its end
    earlier TEXT NOT NULL,          -- JSON: the bodies that it had before
    overruled TEXT NOT NULL,        -- JSON: those over which memory was kept
    holdings TEXT NOT NULL,         -- JSON: the memories that were made from it
    checkout TEXT,                  -- where its body was read
    at BIGINT NOT NULL
);
CREATE INDEX sync_ledger_by_project ON sync_ledger (project)
"""
