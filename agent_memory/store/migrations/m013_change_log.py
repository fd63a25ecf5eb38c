"""Replication follows the change log by itself, so that no subject writes to its tables."""

SQL = """
-- moved or forgotten, in the entry that says why a memory or an anchor has gone
ALTER TABLE knowledge_changes ADD COLUMN removal TEXT;

-- All that subjects may ask of replication: which things have a copy elsewhere, or may have.
CREATE VIEW replicated_knowledge AS SELECT id FROM team_copies
"""

# Only a member's machine has rows in these tables, and its database is always SQLite.
SQLITE_ONLY = [
    """CREATE TRIGGER team_copies_follow_changes AFTER INSERT ON knowledge_changes
    BEGIN
        UPDATE team_copies SET unsent = new.seq, removal = coalesce(new.removal, removal)
        WHERE id = new.id;
    END""",
    """CREATE TRIGGER replicated_knowledge_can_be_dropped INSTEAD OF DELETE ON replicated_knowledge
    BEGIN
        DELETE FROM team_copies WHERE id = old.id;
    END""",
    """CREATE TRIGGER kept_versions_go_with_memory AFTER INSERT ON knowledge_changes
    WHEN NOT EXISTS (SELECT 1 FROM memories WHERE id = new.id)
    BEGIN
        DELETE FROM memory_kept_versions WHERE memory = new.id;
    END""",
]
