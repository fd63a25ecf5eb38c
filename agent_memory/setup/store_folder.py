"""The changes that `setup` and `uninstall` make to the store's own folder."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from agent_memory.core import store_files
from agent_memory.core.atomic import atomic_write
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.setup.entries import ListRule
from agent_memory.setup.files import SettingsFile, errors_naming, read

_BACKGROUND_LOCKS = (
    store_files.INGEST_LOCK,
    store_files.WATCH_LOCK,
    store_files.EMBED_LOCK,
    store_files.PUSH_LOCK,
    store_files.NEXT_PUSH_LOCK,
    store_files.SHARE_LOCK,
    store_files.DETACHED_PASS_LOCK,
)


def limit_capture(home: Home, projects: Sequence[str]) -> None:
    """Add projects to `capture.only_projects` in the config."""
    keys = ("capture", "only_projects")
    config = SettingsFile(home.config, [ListRule(keys, project) for project in projects])
    with errors_naming(home.config):
        atomic_write(home.config, config.add_entries(read(home.config)) or b"")


def delete_data(home: Home) -> None:
    """Delete our files from the store's folder, and the folder if that leaves it empty.

    Files are deleted by name, since the user may have chosen a folder that holds other things.
    """
    if any(locks.is_held(str(home.folder / lock)) for lock in _BACKGROUND_LOCKS):
        raise UserError("Capture is still running, so no data was deleted. Try again in a moment.")
    ours = {path for pattern in store_files.glob_patterns() for path in home.folder.glob(pattern)}
    for path in ours:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    with suppress(OSError):
        home.folder.rmdir()
