"""The name of every file and folder that Agent Memory keeps in the store's folder.

Add a new one here, and `uninstall --delete-data` will delete it. Hooks import this module, so it
imports nothing. The `inbox` folder is not listed, because its transcripts belong to other apps.
"""

# What the user has configured.
CONFIG = "config.toml"
CONNECTIONS = "connections.json"  # the agents' files that `setup` has edited
MEMORY_SWITCHES = "switches.json"  # the agents that use our memory in place of their own
PLUGINS = "plugins"
TEAM = "team.json"

# Stored data.
HISTORY = "history.db"
KNOWLEDGE = "knowledge.db"
PLACES = "places.jsonl"  # the repository that each directory was seen in, for the privacy rules
BACKUP_LOG = "backups.jsonl"  # the backups and exports that have been written
DRAFTS = "drafts"  # memories that are open in an editor
SPACES = "spaces"  # what a team server keeps for its members
DEMO = "demo"  # a separate store of sample history

# Caches and logs.
CODE_CACHE = "code-cache"
MODELS = "models"
SOCKETS = "sockets"  # of the processes that the MCP servers share, and of the watcher
RECOVERY = "recovery.json"
INGEST_LOG = "ingest.log"
HOOK_ERRORS = "hook-errors.jsonl"
SERVICE_ERRORS = "service-errors.log"

# Folders of small files that hooks write.
SPOOL = "spool"
SESSION_STATE = "given"
LEASES = "holding"
CALL_CONTEXTS = "stamps"

# Locks.
INGEST_LOCK = "ingest.lock"  # held by whoever is capturing
WATCH_LOCK = "watch.lock"  # held by `ingest --watch` as well
EMBED_LOCK = "embed.lock"  # separate, so that an hour of embedding delays no capture
DETACHED_PASS_LOCK = "detached.lock"  # held by the capture pass that a hook started
PUSH_LOCK = "team.lock"  # held by whoever is sending to the team server
NEXT_PUSH_LOCK = "team-next.lock"  # held by the one detached pass that is waiting to send
SHARE_LOCK = "share.lock"  # held while changing what is shared; uploads yield to it
SERVE_LOCK = "serve.lock"  # shared by all servers of a store, so that none runs while it is moved
FORGET_LOCK = "forget.lock"  # held during a removal

# `sinks.sqlite` creates these beside the databases. It cannot import this module, so a test checks
# that the names agree.
REMOVAL_LOG = "forgotten.jsonl"
SCRUB_DUE = "scrub-due"
FINGERPRINT_KEY = "redaction.key"
MIGRATION_LOCK = "migrate.lock"


def glob_patterns() -> list[str]:
    """Return glob patterns that match every name above.

    They also match the files that are named after a database or the log: journals, copies made
    before a migration or a repair, and rotated logs.
    """
    names = [value for constant, value in globals().items() if constant.isupper()]
    return [f"{name}*" if name in (HISTORY, KNOWLEDGE, INGEST_LOG) else name for name in names]
