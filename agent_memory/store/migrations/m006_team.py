"""A team server's members, and what they share."""

SQL = """
CREATE TABLE members (
    id TEXT PRIMARY KEY,            -- which also names their private space
    name TEXT NOT NULL UNIQUE
);

CREATE TABLE member_keys (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    member TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE shares (
    space TEXT NOT NULL,
    project TEXT NOT NULL,          -- '' for the memory that applies everywhere
    member TEXT NOT NULL,
    sessions INTEGER NOT NULL,      -- whether those are sent too
    PRIMARY KEY (space, project, member)
);

CREATE TABLE untended_spaces (      -- those that may have text to embed, or to scrub
    space TEXT PRIMARY KEY,
    mark TEXT NOT NULL              -- which differs after each change
)
"""
