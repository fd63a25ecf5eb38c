"""The heartbeat process, which renews one session's leases during tool calls that run no hook.

When the agent's process is gone it lets the leases expire, so the next session need not wait. If
the heartbeat itself is killed, they expire in their own time, or the next hook starts another.
"""

import os
import sys
import time

from agent_memory.app.work import change_session_leases
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.runtime import hook_errors
from agent_memory.runtime.lease_file import LeaseFile
from agent_memory.runtime.processes import is_running

_POLL_SECONDS = 0.5
_RENEWALS_PER_LEASE = 3


def renew_until_over(lease_file: LeaseFile) -> None:
    """Renew the session's leases until it ends. Stdin is the lock that shows we are running."""
    renewed_at = 0.0
    while lease_file.exists():
        with lease_file:
            if _is_over(lease_file):
                os.close(0)  # release our lock before a hook can read the file again
                return
            # By the wall clock, which also runs while a laptop sleeps.
            interval = min(lease_file.leases.values()) / _RENEWALS_PER_LEASE
            if abs(time.time() - renewed_at) >= interval:
                renewed_at = time.time()
                _tell_store(lease_file, "renew_session")
        time.sleep(_POLL_SECONDS)
    os.close(0)  # release it now, or a claim made while Python shuts down would rely on us


def _is_over(lease_file: LeaseFile) -> bool:
    """Return whether to stop renewing, and end the session if its agent has exited."""
    if not lease_file.leases or lease_file.has_ended or lease_file.is_abandoned:
        return True
    is_gone = not is_running(lease_file.process)
    if is_gone and lease_file.ends_with_process:
        lease_file.end()
        _tell_store(lease_file, "end_session")
    return is_gone


def _tell_store(lease_file: LeaseFile, action: str) -> None:
    try:
        change_session_leases(lease_file, action)
    except EXPECTED_ERRORS as error:  # the next renewal is still in time
        hook = f"{lease_file.caller['agent']} {action}"
        hook_errors.record(lease_file.folder, hook, str(error)[:500])


if __name__ == "__main__":
    renew_until_over(LeaseFile(*sys.argv[1:]))
