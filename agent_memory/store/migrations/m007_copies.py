"""Memories and anchors that are copied between machines. Members are given by name."""

SQL = """
ALTER TABLE memories ADD COLUMN owner TEXT;
ALTER TABLE memories ADD COLUMN author TEXT;
ALTER TABLE memories ADD COLUMN conflict INTEGER NOT NULL DEFAULT 0;
DROP INDEX memories_for_the_note;
CREATE INDEX memories_for_the_note
    ON memories (project, deleted, pinned, at DESC, origin, owner, id);
CREATE INDEX memories_in_conflict ON memories (conflict) WHERE conflict = 1;

ALTER TABLE memory_versions ADD COLUMN author TEXT;
ALTER TABLE memory_versions ADD COLUMN stamp TEXT;
UPDATE memory_versions SET stamp = 'ver_' || at || '_' || version;

ALTER TABLE anchors ADD COLUMN owner TEXT;

CREATE TABLE anchor_detachments (   -- what keeps another machine's copy from attaching it again
    anchor TEXT NOT NULL,
    target TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, target)
);

CREATE TABLE knowledge_changes (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL,               -- of a memory or an anchor
    mark TEXT NOT NULL              -- random: after a restore, a number is used again
);
CREATE INDEX knowledge_changes_by_id ON knowledge_changes (id, seq);

CREATE TABLE memory_stamps (        -- of versions whose text is not here
    memory TEXT NOT NULL,
    stamp TEXT NOT NULL,
    fate TEXT NOT NULL,             -- earlier (it was never sent), withdrawn or forgotten
    PRIMARY KEY (memory, stamp)
);

CREATE TABLE knowledge_removals (   -- on a server
    id TEXT PRIMARY KEY,
    member TEXT NOT NULL,
    how TEXT NOT NULL               -- withdrawn, moved or forgotten
);

CREATE TABLE team_copies (          -- on a machine: what the server has, or may have
    id TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    project TEXT NOT NULL,          -- that it has there
    confirmed INTEGER NOT NULL,     -- whether the server has shown it
    unsent BIGINT NOT NULL,         -- the last change that the server lacks, or 0
    removal TEXT                    -- moved or forgotten, until the server has been told
);

CREATE TABLE team_cursors (         -- on a machine: how far it has followed the server's changes
    scope TEXT PRIMARY KEY,
    seq BIGINT NOT NULL,
    mark TEXT NOT NULL,
    shared TEXT NOT NULL,           -- JSON: the projects that the server takes from this member
    needs_scrub INTEGER NOT NULL
);

CREATE TABLE memory_conflicts (     -- on a machine: what came from the server, and has to wait
    id TEXT PRIMARY KEY,
    rival TEXT NOT NULL,            -- the memory in its way: itself, or another at its path
    copy TEXT NOT NULL              -- JSON
)
"""
