"""Renews one session's leases while it lives, since a long tool call runs no hook.

When the agent's process is gone it lets them expire, so the next session need not wait. If the
keeper itself is killed, they expire in their own time, or the next hook starts another.
"""

import os
import sys
import time

from agent_memory.app.work import for_session
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.runtime import hook_errors
from agent_memory.runtime.lease_file import LeaseFile
from agent_memory.runtime.processes import is_running

_POLL_SECONDS = 0.5
_RENEWALS_A_LEASE = 3


def keep(holding: LeaseFile) -> None:
    renewed_at = 0.0
    while holding.exists():
        with holding:
            if _is_over(holding):
                os.close(0)  # our lock, before a hook can look at the record again
                return
            # By the wall clock, which also runs while a laptop sleeps.
            if abs(time.time() - renewed_at) >= min(holding.leases.values()) / _RENEWALS_A_LEASE:
                renewed_at = time.time()
                _tell_store(holding, "renew_session")
        time.sleep(_POLL_SECONDS)
    os.close(0)  # or a claim that came while Python shuts down would count on us


def _is_over(holding: LeaseFile) -> bool:
    if not holding.leases or holding.has_ended or holding.is_abandoned:
        return True
    if (is_gone := not is_running(holding.process)) and holding.ends_with_process:
        holding.end()
        _tell_store(holding, "end_session")
    return is_gone


def _tell_store(holding: LeaseFile, action: str) -> None:
    try:
        for_session(holding, action)
    except EXPECTED_ERRORS as error:  # the next renewal is still in time
        hook_errors.record(holding.folder, f"{holding.caller['agent']} {action}", str(error)[:500])


if __name__ == "__main__":
    keep(LeaseFile(*sys.argv[1:]))
