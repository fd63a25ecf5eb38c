"""Two views through which the rules of tasks meet replication without naming its tables.

`work/read_only.py` reads the first, and `work/notices.py` writes to the second.
"""

SQL = """
CREATE VIEW read_only_tasks AS
SELECT task, is_own, (SELECT member FROM task_source) AS person FROM task_copies
"""

# Only a member's machine has copies, and its store is always SQLite. `task_notices` stores
# nothing: its triggers queue what the team server has to hear, in the writer's transaction.
SQLITE_ONLY = [
    """CREATE VIEW task_notices (kind, task, id, old_text, old_digest, new_text) AS
       SELECT NULL, NULL, NULL, NULL, NULL, NULL WHERE 0""",
    """CREATE TRIGGER queue_task_forgetting INSTEAD OF INSERT ON task_notices
       WHEN new.kind = 'forgotten' BEGIN
           INSERT OR IGNORE INTO task_forgettings
           SELECT new.id, scope FROM task_copies WHERE task = new.task;
       END""",
    # The server may still have the text as it was before an earlier redaction.
    """CREATE TRIGGER queue_task_redaction INSTEAD OF INSERT ON task_notices
       WHEN new.kind = 'redacted' AND new.task IN (SELECT task FROM task_copies) BEGIN
           UPDATE task_redactions SET text = new.new_text
           WHERE task = new.task AND text = new.old_text;
           INSERT OR IGNORE INTO task_redactions
           SELECT task, new.old_digest, new.new_text, scope FROM task_copies WHERE task = new.task;
       END""",
    """CREATE TRIGGER drop_task_copy INSTEAD OF INSERT ON task_notices
       WHEN new.kind = 'removed' BEGIN
           DELETE FROM task_copies WHERE task = new.task;
           DELETE FROM task_redactions WHERE task = new.task;
       END""",
]
