"""Anchors, and what is attached to them."""

SQL = """
CREATE TABLE anchors (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    digest TEXT NOT NULL,           -- of the code when it was first anchored
    session TEXT,
    at BIGINT NOT NULL
);
CREATE INDEX anchors_by_project ON anchors (project);

CREATE TABLE anchor_sightings (     -- every place and fingerprint at which its code was seen
    anchor TEXT NOT NULL,
    path TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    symbol TEXT NOT NULL,           -- JSON: those three, its kind, lines and fingerprint
    head TEXT,                      -- the commit that was checked out
    lookalikes TEXT NOT NULL,       -- JSON: other symbols, in the same form
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, path, name, digest)
);
CREATE INDEX anchor_sightings_by_path ON anchor_sightings (path);

CREATE TABLE anchor_attachments (
    anchor TEXT NOT NULL,
    target TEXT NOT NULL,           -- a memory's id or a task's
    digest TEXT NOT NULL,           -- of the code at the time
    agent TEXT,
    session TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, target)
);
CREATE INDEX anchor_attachments_by_target ON anchor_attachments (target)
"""
