"""What every command does before its own work."""

import os
from contextlib import suppress

from agent_memory.core import store_files
from agent_memory.core.home import Home


def finish_interrupted_removals(home: Home) -> None:
    """Complete any `forget` that was interrupted, or that a restored database has undone.

    If nothing was ever forgotten, this costs a stat and imports nothing.
    """
    if not _may_have_removals(home):
        return
    from agent_memory.archive.forget.pending_removals import finish_removals
    from agent_memory.core.failures import EXPECTED_ERRORS

    # A store that cannot be opened is for the command to report, or to repair. Nothing can read
    # what is forgotten meanwhile, and `status` says if its traces are still to be cleared.
    with suppress(*EXPECTED_ERRORS):
        finish_removals(home)


def _may_have_removals(home: Home) -> bool:
    try:
        return (home.folder / store_files.REMOVAL_LOG).stat().st_size > 0
    except FileNotFoundError:
        # A store that has no log yet may have removals recorded in its databases.
        return os.path.exists(home.history) or os.path.exists(home.knowledge)
    except OSError:
        return False
