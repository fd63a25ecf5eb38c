"""Who may use `serve`. Every secret is kept as its SHA-256 alone."""

SQL = """
CREATE TABLE served_addresses (
    url TEXT PRIMARY KEY,
    at BIGINT NOT NULL              -- when a server last started there
);

CREATE TABLE sign_in_links (
    digest TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE sign_ins (
    digest TEXT PRIMARY KEY,        -- of a browser's cookie
    origin TEXT NOT NULL,           -- the only one where it counts
    expires_at BIGINT NOT NULL
);

CREATE TABLE clients (
    id TEXT PRIMARY KEY,
    registration TEXT NOT NULL,     -- JSON
    registered_at BIGINT NOT NULL,
    approved INTEGER NOT NULL       -- whether it ever was
);

CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    asking TEXT NOT NULL,           -- JSON: what the client asked for
    scopes TEXT NOT NULL,           -- what the person gave
    approved_at BIGINT,             -- NULL while it waits for them
    used_at BIGINT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX grants_by_client ON grants (client);

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    family TEXT NOT NULL,           -- its grant
    kind TEXT NOT NULL,             -- code, access or refresh
    scopes TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    spent INTEGER NOT NULL
);
CREATE INDEX tokens_by_family ON tokens (family);

CREATE TABLE client_readings (      -- the version of each memory that a client last read
    client TEXT NOT NULL,
    item TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (client, item)
);

CREATE TABLE saved_openings (       -- of saved conversations: the first message, the first two...
    digest TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    session TEXT NOT NULL,          -- its native id
    is_whole INTEGER NOT NULL       -- whether that is all that was saved of it
);
CREATE INDEX saved_openings_by_session ON saved_openings (agent, session)
"""
