"""History's schema in PostgreSQL, as numbered steps. Append only: a released step never changes.

A table or column that SQLite has too means the same there. Text is compared byte by byte in both.
"""

_M001 = """
CREATE TABLE counters (
    seq BIGINT NOT NULL,
    last_turn BIGINT NOT NULL,
    passages BIGINT NOT NULL,       -- rows of that table
    words BIGINT NOT NULL           -- the sum of their sizes
);
INSERT INTO counters VALUES (0, 0, 0, 0);

CREATE TABLE sessions (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    agent TEXT COLLATE "C" NOT NULL,
    native_id TEXT COLLATE "C" NOT NULL,
    tag TEXT COLLATE "C" NOT NULL,
    cwd TEXT,
    project TEXT,
    branch TEXT,
    title TEXT,
    parent TEXT COLLATE "C",
    relation TEXT,
    started_at BIGINT,
    updated_at BIGINT,
    ended INTEGER NOT NULL,
    last_position BIGINT NOT NULL,
    aligned_to BIGINT NOT NULL,
    aligning_until BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    author TEXT NOT NULL,
    origin BIGINT NOT NULL,         -- a digest of its agent, project and directory
    messages INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX ON sessions (native_id);
CREATE INDEX ON sessions (tag);
CREATE INDEX ON sessions (author);
CREATE INDEX ON sessions (project, updated_at DESC NULLS LAST);
CREATE INDEX ON sessions (updated_at DESC NULLS LAST, name);
CREATE INDEX ON sessions (origin, updated_at DESC NULLS LAST) WHERE messages > 0;
CREATE INDEX ON sessions (parent) WHERE parent IS NOT NULL;
-- SP-GiST, unlike a B-tree, takes a text of any length.
CREATE INDEX ON sessions USING spgist ((
    CAST(length(coalesce(project, '')) AS TEXT) || ' ' || coalesce(project, '') || coalesce(cwd, '')
));
-- Of the sessions with a message, so that no search has to go through them all.
CREATE TABLE origins (
    origin BIGINT PRIMARY KEY,
    agent TEXT NOT NULL,
    project TEXT,
    cwd TEXT,
    updated_at BIGINT
);
CREATE TABLE withheld (session TEXT, author TEXT, PRIMARY KEY (session, author));

CREATE TABLE turns (
    id BIGINT PRIMARY KEY,
    session BIGINT NOT NULL,
    position BIGINT NOT NULL,
    key BIGINT NOT NULL,
    ref BIGINT NOT NULL,
    at BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    block BIGINT NOT NULL,
    call BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    flags INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    kind TEXT NOT NULL,
    UNIQUE (session, ref)
);
CREATE INDEX ON turns (session, position);
CREATE INDEX ON turns (session, position) INCLUDE (id)
    WHERE kind IN ('user', 'assistant') AND flags & 16 = 0;

CREATE TABLE messages (
    turn BIGINT PRIMARY KEY,
    length INTEGER NOT NULL,        -- in characters
    asks BOOLEAN NOT NULL,          -- it ends with a question
    branch TEXT NOT NULL,
    text BYTEA NOT NULL             -- UTF-8, since TEXT cannot hold a NUL
);
CREATE TABLE blocks (id BIGINT PRIMARY KEY, session BIGINT NOT NULL, data BYTEA NOT NULL);
ALTER TABLE blocks ALTER data SET STORAGE EXTERNAL;  -- it is compressed already
CREATE INDEX ON blocks (session);

CREATE TABLE effects (
    turn BIGINT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    failed BOOLEAN,
    project TEXT,
    seq BIGINT NOT NULL,
    arrival BIGINT GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX ON effects (turn);
CREATE INDEX ON effects USING spgist (target) WHERE action IN ('edit', 'fetch');

-- The two indexes of a search repeat what it filters by, so that neither needs a join.
CREATE TABLE passages (
    turn BIGINT NOT NULL,           -- a message is one passage, unless no TSVECTOR can hold it
    session BIGINT NOT NULL,
    at BIGINT NOT NULL,
    branch BIGINT NOT NULL,         -- a digest
    size INTEGER NOT NULL,          -- in words
    kind TEXT NOT NULL,
    words TSVECTOR NOT NULL
);
ALTER TABLE passages ALTER words SET STORAGE MAIN, SET (toast_tuple_target = 8160);
CREATE INDEX ON passages (turn);
CREATE INDEX ON passages (session);
CREATE INDEX ON passages (at);
CREATE INDEX ON passages (branch);
-- Every search reads the whole of the pending list.
CREATE INDEX ON passages USING gin (words) WITH (gin_pending_list_limit = 1024);
CREATE TABLE terms (term TEXT COLLATE "C" PRIMARY KEY, passages BIGINT NOT NULL)
    WITH (fillfactor = 70);

CREATE TABLE models (id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE backlog (
    turn BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    taken BOOLEAN NOT NULL DEFAULT FALSE  -- by a server, which may have died since
);
CREATE INDEX ON backlog (taken, at DESC);
-- Each model's HNSW index is made with its first vector, which tells their length.
CREATE TABLE vectors (
    turn BIGINT NOT NULL,
    session BIGINT NOT NULL,
    at BIGINT NOT NULL,
    branch BIGINT NOT NULL,
    model INTEGER NOT NULL,
    start INTEGER NOT NULL,
    kind TEXT NOT NULL,
    vector HALFVEC NOT NULL
);
ALTER TABLE vectors ALTER vector SET STORAGE PLAIN;
CREATE INDEX ON vectors (turn);
CREATE INDEX ON vectors (model);
CREATE INDEX ON vectors (session);
CREATE INDEX ON vectors (at);
CREATE INDEX ON vectors (branch);

-- Planning compares each of a filter's sessions with each that the statistics name.
ALTER TABLE passages ALTER session SET STATISTICS 5;
ALTER TABLE vectors ALTER session SET STATISTICS 5
"""

_M002 = "ALTER TABLE turns ADD COLUMN layout TEXT NOT NULL DEFAULT ''"

_M003 = """
CREATE TABLE tool_words (turn BIGINT PRIMARY KEY, words TSVECTOR NOT NULL);
CREATE INDEX ON tool_words USING gin (words) WITH (gin_pending_list_limit = 1024);
CREATE TABLE stale_tool_turns (turn BIGINT PRIMARY KEY);
ALTER TABLE counters ADD COLUMN tools_indexed_to BIGINT NOT NULL DEFAULT 0
"""

STEPS = [_M001, _M002, _M003]
