"""What `setup` and `uninstall` do to our own folder."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from agent_memory.archive.backup_log import BACKUP_LOG
from agent_memory.core.atomic import atomic_write
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import call_context, hook_errors, lease_file, locks, session_state, spool
from agent_memory.setup.entries import Listed
from agent_memory.setup.files import Settings, naming, read
from sinks.sqlite import marks
from sinks.sqlite.fingerprint_key import KEY_FILE

_LOCKS = (
    locks.INGESTER,
    locks.WATCHER,
    locks.EMBEDDER,
    locks.EXCHANGER,
    locks.NEXT_EXCHANGER,
    locks.RESHARER,
    locks.DETACHED,
)


def limit_capture(home: Home, projects: Sequence[str]) -> None:
    """Adds to the projects that capture is limited to."""
    config = Settings(home.config, [Listed(("capture", "only_projects"), p) for p in projects])
    with naming(home.config):
        atomic_write(home.config, config.added(read(home.config)) or b"")


def delete_data(home: Home) -> list[str]:
    """By name, since the folder may be one that holds other things. Returns what is left in it."""
    if any(locks.is_held(str(home.folder / lock)) for lock in _LOCKS):
        raise UserError("Capture is still running, so no data was deleted. Try again in a moment.")
    kept = (home.history, home.log, home.config, home.connections, home.models, home.plugins)
    patterns = [
        f"{home.history.name}*",
        f"{home.log.name}*",
        *(path.name for path in kept),
        *_LOCKS,
    ]
    patterns += [
        f"{home.knowledge.name}*",
        hook_errors.ERRORS,
        session_state.SESSION_STATE_FOLDER,
        spool.SPOOL,
    ]
    patterns += [home.code_cache.name, home.drafts.name, home.switches.name, home.team.name]
    patterns += [lease_file.LEASES_FOLDER, call_context.CALL_CONTEXT_FOLDER]
    patterns += [home.spaces.name, locks.SERVERS, "demo", "migrate.lock", "service-errors.log"]
    patterns += [BACKUP_LOG, home.places.name, home.removal_lock.name, marks.FILE, marks.SCRUB_DUE]
    patterns += [KEY_FILE]
    for path in {path for pattern in patterns for path in home.folder.glob(pattern)}:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    with suppress(OSError):
        home.folder.rmdir()
    return sorted(path.name for path in home.folder.glob("*"))
