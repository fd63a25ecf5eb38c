"""Projects and memories."""

SQL = """
CREATE TABLE projects (
    project TEXT PRIMARY KEY,       -- as history names it
    key TEXT NOT NULL,              -- its folder under /memories/projects
    directory TEXT                  -- where it was last written from
);

CREATE TABLE memories (             -- the latest version of each, deleted ones too
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,          -- '' for one that applies everywhere
    name TEXT NOT NULL,             -- its path within the project's folder, or /memories
    version INTEGER NOT NULL,
    type TEXT NOT NULL,
    summary TEXT NOT NULL,
    pinned INTEGER NOT NULL,
    deleted INTEGER NOT NULL,
    origin TEXT,                    -- the file that it was synced from
    agent TEXT,                     -- NULL: the person
    session TEXT,
    at BIGINT NOT NULL
);
CREATE UNIQUE INDEX memories_by_name ON memories (project, name) WHERE deleted = 0;
CREATE INDEX memories_by_any_name ON memories (project, name, deleted, at DESC);
CREATE INDEX memories_by_time ON memories (project, at);
CREATE INDEX memories_for_the_note ON memories (project, deleted, pinned, at DESC, origin, id);

CREATE TABLE memory_versions (
    memory TEXT NOT NULL,
    version INTEGER NOT NULL,
    action TEXT NOT NULL,
    path TEXT NOT NULL,
    type TEXT NOT NULL,
    links TEXT NOT NULL,            -- JSON: [relation, target] pairs
    agent TEXT,
    session TEXT,
    at BIGINT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (memory, version)
);

CREATE TABLE memory_links (         -- those of each living memory's latest version
    memory TEXT NOT NULL,
    relation TEXT NOT NULL,
    target TEXT NOT NULL,           -- a turn's ref for `cites`, else a memory's id
    PRIMARY KEY (memory, relation, target)
);
CREATE INDEX memory_links_by_target ON memory_links (target);

CREATE TABLE memory_forgotten (     -- what keeps an import from bringing one back
    id TEXT PRIMARY KEY,
    digest BIGINT NOT NULL          -- of its first text
);

-- The search index, which can be made again from the tables above.
CREATE TABLE memory_index (
    number INTEGER PRIMARY KEY AUTOINCREMENT,  -- its row in memory_words
    memory TEXT NOT NULL UNIQUE,
    length INTEGER NOT NULL,
    model TEXT                      -- that made its vectors; NULL until one has
);
CREATE INDEX memory_index_by_model ON memory_index (model);
CREATE VIRTUAL TABLE memory_words USING fts5 (
    text, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
CREATE TABLE memory_vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    number INTEGER NOT NULL,
    scale REAL NOT NULL,
    data BLOB NOT NULL              -- int8, for one chunk
);
CREATE INDEX memory_vectors_by_number ON memory_vectors (number)
"""
