"""PostgreSQL's version of each knowledge migration. Append only: a released step never changes.

Every SQLite step in this package has a twin here, in the same order, which makes the same tables
and columns. To add one, copy the SQLite step, change its types as below, and append it to `STEPS`.

    SQLite                               PostgreSQL
    INTEGER PRIMARY KEY AUTOINCREMENT    BIGSERIAL PRIMARY KEY
    INTEGER                              BIGINT
    REAL                                 DOUBLE PRECISION
    BLOB                                 BYTEA
    TEXT                                 TEXT COLLATE "C", so that text sorts by its bytes

An FTS5 table becomes a table with a TSVECTOR, as `memory_words` does. Punctuation is replaced by
spaces there, so that a path or an address is split into words as it is in SQLite.
"""

_M001_MEMORY = """
CREATE TABLE projects (
    project TEXT COLLATE "C" PRIMARY KEY,       -- as history names it
    key TEXT COLLATE "C" NOT NULL,              -- its folder under /memories/projects
    directory TEXT COLLATE "C"                  -- where it was last written from
);

CREATE TABLE memories (             -- the latest version of each, deleted ones too
    id TEXT COLLATE "C" PRIMARY KEY,
    project TEXT COLLATE "C" NOT NULL,          -- '' for one that applies everywhere
    name TEXT COLLATE "C" NOT NULL,             -- its path within the project's folder, or /memories
    version BIGINT NOT NULL,
    type TEXT COLLATE "C" NOT NULL,
    summary TEXT COLLATE "C" NOT NULL,
    pinned BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    origin TEXT COLLATE "C",                    -- the file that it was synced from
    agent TEXT COLLATE "C",                     -- NULL: the person
    session TEXT COLLATE "C",
    at BIGINT NOT NULL
);
CREATE UNIQUE INDEX memories_by_name ON memories (project, name) WHERE deleted = 0;
CREATE INDEX memories_by_any_name ON memories (project, name, deleted, at DESC);
CREATE INDEX memories_by_time ON memories (project, at);
CREATE INDEX memories_for_the_note ON memories (project, deleted, pinned, at DESC, origin, id);

CREATE TABLE memory_versions (
    memory TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    action TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    type TEXT COLLATE "C" NOT NULL,
    links TEXT COLLATE "C" NOT NULL,            -- JSON: [relation, target] pairs
    agent TEXT COLLATE "C",
    session TEXT COLLATE "C",
    at BIGINT NOT NULL,
    text TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (memory, version)
);

CREATE TABLE memory_links (         -- those of each living memory's latest version
    memory TEXT COLLATE "C" NOT NULL,
    relation TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,           -- a turn's ref for `cites`, else a memory's id
    PRIMARY KEY (memory, relation, target)
);
CREATE INDEX memory_links_by_target ON memory_links (target);

CREATE TABLE memory_forgotten (     -- what keeps an import from bringing one back
    id TEXT COLLATE "C" PRIMARY KEY,
    digest BIGINT NOT NULL          -- of its first text
);

-- The search index, which can be made again from the tables above.
CREATE TABLE memory_index (
    number BIGSERIAL PRIMARY KEY,  -- its row in memory_words
    memory TEXT COLLATE "C" NOT NULL UNIQUE,
    length BIGINT NOT NULL,
    model TEXT COLLATE "C"                      -- that made its vectors; NULL until one has
);
CREATE INDEX memory_index_by_model ON memory_index (model);

        CREATE TABLE memory_words (
            rowid BIGINT PRIMARY KEY,
            text TEXT NOT NULL,
            words TSVECTOR GENERATED ALWAYS AS (
                to_tsvector('english', regexp_replace(text, '[[:punct:]]', ' ', 'g'))) STORED);
        CREATE INDEX ON memory_words USING gin (words);
CREATE TABLE memory_vectors (
    id BIGSERIAL PRIMARY KEY,
    number BIGINT NOT NULL,
    scale DOUBLE PRECISION NOT NULL,
    data BYTEA NOT NULL              -- int8, for one chunk
);
CREATE INDEX memory_vectors_by_number ON memory_vectors (number)
"""

_M002_SYNC = """
CREATE TABLE sync_ledger (
    id TEXT COLLATE "C" PRIMARY KEY,
    project TEXT COLLATE "C" NOT NULL,
    file TEXT COLLATE "C" NOT NULL,             -- a hash, as are the next three
    heading TEXT COLLATE "C" NOT NULL,
    body TEXT COLLATE "C",                      -- that memory is in step with; NULL until it has been
    read TEXT COLLATE "C",                      -- the body that an agent last recorded from, to its end
    earlier TEXT COLLATE "C" NOT NULL,          -- JSON: the bodies that it had before
    overruled TEXT COLLATE "C" NOT NULL,        -- JSON: those over which memory was kept
    holdings TEXT COLLATE "C" NOT NULL,         -- JSON: the memories that were made from it
    checkout TEXT COLLATE "C",                  -- where its body was read
    at BIGINT NOT NULL
);
CREATE INDEX sync_ledger_by_project ON sync_ledger (project)
"""

_M003_WORK = """
CREATE TABLE tasks (
    id TEXT COLLATE "C" PRIMARY KEY,
    project TEXT COLLATE "C" NOT NULL,
    title TEXT COLLATE "C" NOT NULL,
    goal TEXT COLLATE "C" NOT NULL,
    priority BIGINT NOT NULL,      -- 0 is the most urgent
    status TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,       -- rises with every change
    epoch BIGINT NOT NULL,         -- rises with every new lease
    owner TEXT COLLATE "C",                     -- the lease's identity, kept after it expires
    holder TEXT COLLATE "C",                    -- which of that identity's sessions, or '' for a terminal
    lease_seconds BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    steps TEXT COLLATE "C" NOT NULL,            -- JSON
    blockers TEXT COLLATE "C" NOT NULL,         -- JSON: those that still stand
    waiting BIGINT NOT NULL DEFAULT 0  -- 1 while a task that it needs is open
);
CREATE INDEX tasks_in_order ON tasks (project, status, waiting, priority, created_at, id);
CREATE INDEX tasks_by_holder ON tasks (owner, holder);

CREATE TABLE task_dependencies (
    task TEXT COLLATE "C" NOT NULL,
    needs TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (task, needs)
);
CREATE INDEX task_dependencies_by_need ON task_dependencies (needs);

CREATE TABLE task_iterations (
    task TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    step TEXT COLLATE "C",
    outcome TEXT COLLATE "C" NOT NULL,
    summary TEXT COLLATE "C" NOT NULL,
    tests TEXT COLLATE "C" NOT NULL,
    next_action TEXT COLLATE "C" NOT NULL,
    owner TEXT COLLATE "C" NOT NULL,
    session TEXT COLLATE "C",                   -- with the two times, this finds its turns
    branch TEXT COLLATE "C",
    commit_id TEXT COLLATE "C",
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    PRIMARY KEY (task, number)
);

CREATE TABLE task_events (          -- the audit trail
    task TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    action TEXT COLLATE "C" NOT NULL,
    identity TEXT COLLATE "C" NOT NULL,
    agent TEXT COLLATE "C",
    session TEXT COLLATE "C",
    branch TEXT COLLATE "C",
    commit_id TEXT COLLATE "C",
    version BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    details TEXT COLLATE "C" NOT NULL,          -- JSON
    PRIMARY KEY (task, number)
);
CREATE INDEX task_events_by_session ON task_events (session, at);

CREATE TABLE task_ledger (          -- what each holder was last told, until it lets go
    owner TEXT COLLATE "C" NOT NULL,
    holder TEXT COLLATE "C" NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (owner, holder, task)
);

CREATE TABLE task_requests (        -- the first result for each idempotency key
    identity TEXT COLLATE "C" NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    digest BIGINT NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    result TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (identity, key)
)
"""

_M004_CODE = """
CREATE TABLE anchors (
    id TEXT COLLATE "C" PRIMARY KEY,
    project TEXT COLLATE "C" NOT NULL,
    digest TEXT COLLATE "C" NOT NULL,           -- of the code when it was first anchored
    session TEXT COLLATE "C",
    at BIGINT NOT NULL
);
CREATE INDEX anchors_by_project ON anchors (project);

CREATE TABLE anchor_sightings (     -- every place and fingerprint at which its code was seen
    anchor TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    digest TEXT COLLATE "C" NOT NULL,
    symbol TEXT COLLATE "C" NOT NULL,           -- JSON: those three, its kind, lines and fingerprint
    head TEXT COLLATE "C",                      -- the commit that was checked out
    lookalikes TEXT COLLATE "C" NOT NULL,       -- JSON: other symbols, in the same form
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, path, name, digest)
);
CREATE INDEX anchor_sightings_by_path ON anchor_sightings (path);

CREATE TABLE anchor_attachments (
    anchor TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,           -- a memory's id or a task's
    digest TEXT COLLATE "C" NOT NULL,           -- of the code at the time
    agent TEXT COLLATE "C",
    session TEXT COLLATE "C",
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, target)
);
CREATE INDEX anchor_attachments_by_target ON anchor_attachments (target)
"""

_M005_SERVER = """
CREATE TABLE served_addresses (
    url TEXT COLLATE "C" PRIMARY KEY,
    at BIGINT NOT NULL              -- when a server last started there
);

CREATE TABLE sign_in_links (
    digest TEXT COLLATE "C" PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE sign_ins (
    digest TEXT COLLATE "C" PRIMARY KEY,        -- of a browser's cookie
    origin TEXT COLLATE "C" NOT NULL,           -- the only one where it counts
    expires_at BIGINT NOT NULL
);

CREATE TABLE clients (
    id TEXT COLLATE "C" PRIMARY KEY,
    registration TEXT COLLATE "C" NOT NULL,     -- JSON
    registered_at BIGINT NOT NULL,
    approved BIGINT NOT NULL       -- whether it ever was
);

CREATE TABLE grants (
    id TEXT COLLATE "C" PRIMARY KEY,
    client TEXT COLLATE "C" NOT NULL,
    asking TEXT COLLATE "C" NOT NULL,           -- JSON: what the client asked for
    scopes TEXT COLLATE "C" NOT NULL,           -- what the person gave
    approved_at BIGINT,             -- NULL while it waits for them
    used_at BIGINT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX grants_by_client ON grants (client);

CREATE TABLE tokens (
    digest TEXT COLLATE "C" PRIMARY KEY,
    family TEXT COLLATE "C" NOT NULL,           -- its grant
    kind TEXT COLLATE "C" NOT NULL,             -- code, access or refresh
    scopes TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL,
    spent BIGINT NOT NULL
);
CREATE INDEX tokens_by_family ON tokens (family);

CREATE TABLE client_readings (      -- the version of each memory that a client last read
    client TEXT COLLATE "C" NOT NULL,
    item TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (client, item)
);

CREATE TABLE saved_openings (       -- of saved conversations: the first message, the first two...
    digest TEXT COLLATE "C" PRIMARY KEY,
    agent TEXT COLLATE "C" NOT NULL,
    session TEXT COLLATE "C" NOT NULL,          -- its native id
    is_whole BIGINT NOT NULL       -- whether that is all that was saved of it
);
CREATE INDEX saved_openings_by_session ON saved_openings (agent, session)
"""

_M006_TEAM = """
CREATE TABLE members (
    id TEXT COLLATE "C" PRIMARY KEY,            -- which also names their private space
    name TEXT COLLATE "C" NOT NULL UNIQUE
);

CREATE TABLE member_keys (
    id TEXT COLLATE "C" PRIMARY KEY,
    digest TEXT COLLATE "C" NOT NULL UNIQUE,
    member TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE shares (
    space TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,          -- '' for the memory that applies everywhere
    member TEXT COLLATE "C" NOT NULL,
    sessions BIGINT NOT NULL,      -- whether those are sent too
    PRIMARY KEY (space, project, member)
);

CREATE TABLE untended_spaces (      -- those that may have text to embed, or to scrub
    space TEXT COLLATE "C" PRIMARY KEY,
    mark TEXT COLLATE "C" NOT NULL              -- which differs after each change
)
"""

_M007_COPIES = """
ALTER TABLE memories ADD COLUMN owner TEXT COLLATE "C";
ALTER TABLE memories ADD COLUMN author TEXT COLLATE "C";
ALTER TABLE memories ADD COLUMN conflict BIGINT NOT NULL DEFAULT 0;
DROP INDEX memories_for_the_note;
CREATE INDEX memories_for_the_note
    ON memories (project, deleted, pinned, at DESC, origin, owner, id);
CREATE INDEX memories_in_conflict ON memories (conflict) WHERE conflict = 1;

ALTER TABLE memory_versions ADD COLUMN author TEXT COLLATE "C";
ALTER TABLE memory_versions ADD COLUMN stamp TEXT COLLATE "C";
UPDATE memory_versions SET stamp = 'ver_' || at || '_' || version;

ALTER TABLE anchors ADD COLUMN owner TEXT COLLATE "C";

CREATE TABLE anchor_detachments (   -- what keeps another machine's copy from attaching it again
    anchor TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (anchor, target)
);

CREATE TABLE knowledge_changes (
    seq BIGINT PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL,               -- of a memory or an anchor
    mark TEXT COLLATE "C" NOT NULL              -- random: after a restore, a number is used again
);
CREATE INDEX knowledge_changes_by_id ON knowledge_changes (id, seq);

CREATE TABLE memory_stamps (        -- of versions whose text is not here
    memory TEXT COLLATE "C" NOT NULL,
    stamp TEXT COLLATE "C" NOT NULL,
    fate TEXT COLLATE "C" NOT NULL,             -- earlier (it was never sent), withdrawn or forgotten
    PRIMARY KEY (memory, stamp)
);

CREATE TABLE knowledge_removals (   -- on a server
    id TEXT COLLATE "C" PRIMARY KEY,
    member TEXT COLLATE "C" NOT NULL,
    how TEXT COLLATE "C" NOT NULL               -- withdrawn, moved or forgotten
);

CREATE TABLE team_copies (          -- on a machine: what the server has, or may have
    id TEXT COLLATE "C" PRIMARY KEY,
    scope TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,          -- that it has there
    confirmed BIGINT NOT NULL,     -- whether the server has shown it
    unsent BIGINT NOT NULL,         -- the last change that the server lacks, or 0
    removal TEXT COLLATE "C"                    -- moved or forgotten, until the server has been told
);

CREATE TABLE team_cursors (         -- on a machine: how far it has followed the server's changes
    scope TEXT COLLATE "C" PRIMARY KEY,
    seq BIGINT NOT NULL,
    mark TEXT COLLATE "C" NOT NULL,
    shared TEXT COLLATE "C" NOT NULL,           -- JSON: the projects that the server takes from this member
    needs_scrub BIGINT NOT NULL
);

CREATE TABLE memory_conflicts (     -- on a machine: what came from the server, and has to wait
    id TEXT COLLATE "C" PRIMARY KEY,
    rival TEXT COLLATE "C" NOT NULL,            -- the memory in its way: itself, or another at its path
    copy TEXT COLLATE "C" NOT NULL              -- JSON
)
"""

_M008_TEAM_WORK = """
CREATE TABLE task_changes (         -- on a server. A row outlives its task, to say that it went
    task TEXT COLLATE "C" PRIMARY KEY,
    number BIGINT NOT NULL,         -- of its latest change
    member TEXT COLLATE "C" NOT NULL,           -- who created it, or handed it over
    receipt TEXT COLLATE "C"                    -- of the machine that took it back
);
CREATE INDEX task_changes_in_order ON task_changes (number);

-- Only a key that no caller chose expires.
ALTER TABLE task_requests ADD COLUMN expires_at BIGINT;
CREATE INDEX task_requests_by_expiry ON task_requests (expires_at);

CREATE TABLE task_copies (          -- on a machine: the tasks that only the server may change
    task TEXT COLLATE "C" PRIMARY KEY,
    scope TEXT COLLATE "C" NOT NULL,
    shared_as TEXT COLLATE "C" NOT NULL,        -- its project, as the server knows it
    is_own BIGINT NOT NULL,
    state TEXT COLLATE "C" NOT NULL
);

CREATE TABLE task_source (          -- one row: where the copies are from, and how far they go
    server TEXT COLLATE "C" NOT NULL,
    member TEXT COLLATE "C" NOT NULL,
    receipt TEXT COLLATE "C" NOT NULL,
    cursors TEXT COLLATE "C" NOT NULL           -- JSON: a change's number for each scope
);

CREATE TABLE task_forgettings (     -- what the server has yet to forget
    id TEXT COLLATE "C" PRIMARY KEY,            -- a task's, or that and /<the number of an event>
    scope TEXT COLLATE "C" NOT NULL
);

CREATE TABLE task_redactions (      -- what the server has yet to redact
    task TEXT COLLATE "C" NOT NULL,
    digest TEXT COLLATE "C" NOT NULL,           -- of the text as it was
    text TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (task, digest)
);

CREATE TABLE task_doubts (          -- each holder's last write, if it got no answer
    holder TEXT COLLATE "C" PRIMARY KEY,
    digest BIGINT NOT NULL,
    key TEXT COLLATE "C" NOT NULL
)
"""

_M009_VISITORS = """
ALTER TABLE sign_in_links ADD COLUMN member_key TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE sign_ins ADD COLUMN member_key TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN member_key TEXT COLLATE "C" NOT NULL DEFAULT ''
"""

_M010_ERAS = """ALTER TABLE shares ADD COLUMN era TEXT COLLATE "C" NOT NULL DEFAULT ''"""

_M011_WITHDRAWALS = """
CREATE TABLE withdrawn_authors (    -- on a server, with its accounts
    digest TEXT COLLATE "C" PRIMARY KEY,        -- of a version, an event or an iteration that was removed
    author TEXT COLLATE "C" NOT NULL            -- the member, or the identity under one, who wrote it
);

CREATE TABLE memory_kept_versions ( -- on a machine: teammates' that the server may no longer have
    memory TEXT COLLATE "C" NOT NULL,
    stamp TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (memory, stamp)
)
"""

_M012_TASK_VIEWS = """
CREATE VIEW read_only_tasks AS
SELECT task, is_own, (SELECT member FROM task_source) AS person FROM task_copies
"""

_M013_CHANGE_LOG = """
ALTER TABLE knowledge_changes ADD COLUMN removal TEXT COLLATE "C";
CREATE VIEW replicated_knowledge AS SELECT id FROM team_copies
"""

STEPS = [
    _M001_MEMORY,
    _M002_SYNC,
    _M003_WORK,
    _M004_CODE,
    _M005_SERVER,
    _M006_TEAM,
    _M007_COPIES,
    _M008_TEAM_WORK,
    _M009_VISITORS,
    _M010_ERAS,
    _M011_WITHDRAWALS,
    _M012_TASK_VIEWS,
    _M013_CHANGE_LOG,
]
