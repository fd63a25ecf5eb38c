"""Tasks, their attempts and their audit trail."""

SQL = """
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    title TEXT NOT NULL,
    goal TEXT NOT NULL,
    priority INTEGER NOT NULL,      -- 0 is the most urgent
    status TEXT NOT NULL,
    version INTEGER NOT NULL,       -- rises with every change
    epoch INTEGER NOT NULL,         -- rises with every new lease
    owner TEXT,                     -- the lease's identity, kept after it expires
    holder TEXT,                    -- which of that identity's sessions, or '' for a terminal
    lease_seconds INTEGER NOT NULL,
    expires_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    steps TEXT NOT NULL,            -- JSON
    blockers TEXT NOT NULL,         -- JSON: those that still stand
    waiting INTEGER NOT NULL DEFAULT 0  -- 1 while a task that it needs is open
);
CREATE INDEX tasks_in_order ON tasks (project, status, waiting, priority, created_at, id);
CREATE INDEX tasks_by_holder ON tasks (owner, holder);

CREATE TABLE task_dependencies (
    task TEXT NOT NULL,
    needs TEXT NOT NULL,
    PRIMARY KEY (task, needs)
);
CREATE INDEX task_dependencies_by_need ON task_dependencies (needs);

CREATE TABLE task_iterations (
    task TEXT NOT NULL,
    number INTEGER NOT NULL,
    step TEXT,
    outcome TEXT NOT NULL,
    summary TEXT NOT NULL,
    tests TEXT NOT NULL,
    next_action TEXT NOT NULL,
    owner TEXT NOT NULL,
    session TEXT,                   -- with the two times, this finds its turns
    branch TEXT,
    commit_id TEXT,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    PRIMARY KEY (task, number)
);

CREATE TABLE task_events (          -- the audit trail
    task TEXT NOT NULL,
    number INTEGER NOT NULL,
    at BIGINT NOT NULL,
    action TEXT NOT NULL,
    identity TEXT NOT NULL,
    agent TEXT,
    session TEXT,
    branch TEXT,
    commit_id TEXT,
    version INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    details TEXT NOT NULL,          -- JSON
    PRIMARY KEY (task, number)
);
CREATE INDEX task_events_by_session ON task_events (session, at);

CREATE TABLE task_ledger (          -- what each holder was last told, until it lets go
    owner TEXT NOT NULL,
    holder TEXT NOT NULL,
    task TEXT NOT NULL,
    version INTEGER NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (owner, holder, task)
);

CREATE TABLE task_requests (        -- the first result for each idempotency key
    identity TEXT NOT NULL,
    key TEXT NOT NULL,
    digest BIGINT NOT NULL,
    task TEXT NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (identity, key)
)
"""
