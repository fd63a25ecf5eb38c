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
)
"""
