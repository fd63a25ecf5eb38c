"""A file for each session that holds a task, so that other sessions' hooks skip the store."""

import os
import sys
import time

from agent_memory.core import store_files
from agent_memory.runtime import locks
from agent_memory.runtime.processes import AgentProcess
from agent_memory.runtime.state_file import LockedJsonFile, hashed_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

# How long a lease is kept for a session that does nothing.
WHILE_OPEN_SECONDS = 8 * 3600
BETWEEN_TURNS_SECONDS = 30 * 60  # after a stop, if the agent's process outlives its sessions
_RENEWALS_PER_LEASE = 4


class LeaseFile(LockedJsonFile):
    """The leases that one session holds. Read and change it only inside a `with` block.

    The store decides who holds what. This file only says which sessions are worth asking about.
    """

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(os.path.join(folder, store_files.LEASES), name)
        self.folder = folder

    @classmethod
    def of(cls, folder: str, holder: str) -> "LeaseFile":
        """Return the file of a session or connection, whether or not it exists."""
        return cls(folder, hashed_name(holder))

    @classmethod
    def every(cls, folder: str) -> "Iterator[LeaseFile]":
        """Yield the file of every session that holds a task."""
        leases = os.path.join(folder, store_files.LEASES)
        if os.path.isdir(leases):
            yield from (cls(folder, name) for name in os.listdir(leases) if "." not in name)

    @property
    def caller(self) -> dict[str, str | None]:
        """The fields of the `Caller` that took the leases."""
        return dict(self._data.get("caller", {}))

    @property
    def leases(self) -> dict[str, int]:
        """The length in seconds of the shortest lease, for each identity that holds a task."""
        return dict(self._data.get("leases", {}))

    @property
    def process(self) -> int:
        """The pid of a process that the session cannot outlive."""
        return int(self._data.get("process", 0))

    @property
    def ends_with_process(self) -> bool:
        """Whether `process` is known to be the agent itself, and not just its MCP server."""
        return bool(self._data.get("ends_with_process"))

    @property
    def has_ended(self) -> bool:
        return bool(self._data.get("has_ended"))

    @property
    def is_abandoned(self) -> bool:
        """Whether the session has done nothing for longer than `keep` allowed."""
        return bool(time.time() > self._data.get("until", 0))

    @property
    def is_provisional(self) -> bool:
        """Whether the session has acted on none of its tasks, so that there is nothing to renew."""
        return self.leases.keys() <= set(self._data.get("provisional", ()))

    @property
    def is_renewal_due(self) -> bool:
        if self.is_provisional:
            return False
        elapsed = time.time() - self._data.get("renewed_at", 0)
        return not 0 <= elapsed < min(self.leases.values(), default=0) / _RENEWALS_PER_LEASE

    def postpone_renewal(self) -> None:
        """Record a renewal, so that not every hook makes one: it may call a team server."""
        if self.leases:
            self._data["renewed_at"] = time.time()

    def enter(
        self,
        caller: dict[str, str | None],
        identity: str,
        seconds: int | None,
        is_provisional: bool,
    ) -> None:
        """Record an identity's shortest lease. `seconds` is None if it holds no task."""
        leases = self.leases
        if seconds:
            leases[identity] = seconds
        else:
            leases.pop(identity, None)
        if leases:
            others = [each for each in self._data.get("provisional", ()) if each != identity]
            provisional = [*others, identity] if is_provisional else others
            self._data |= {"caller": caller, "leases": leases, "provisional": provisional}
        else:
            self.drop()

    def drop(self) -> None:
        """Forget all the leases, which deletes the file."""
        self._data = {}

    def end(self) -> None:
        """Record that the session has ended."""
        if self.leases:
            self._data["has_ended"] = True

    def keep(self, programs: "Sequence[str]", seconds: int, server: int | None = None) -> bool:
        """Mark the session alive for `seconds`, and return whether a heartbeat renews its leases.

        A heartbeat process is started if there is a process for it to watch: the agent, which runs
        one of `programs`, or else the MCP server whose pid is `server`.
        """
        if not self.leases:
            return False
        self._data |= {"has_ended": False, "until": time.time() + seconds}
        host = AgentProcess()
        if host.runs(programs):
            self._data |= {"process": host.pid, "ends_with_process": True}
        elif server:
            self._data |= {"process": server, "ends_with_process": False}
        if self.is_provisional:
            return False
        with locks.Lock(f"{self.path}.keeper") as lock:
            if not lock.take():  # a heartbeat process is already running
                return True
            if not (server or host.runs(programs)):
                return False
            self._start_heartbeat(lock.descriptor)
        return True

    def _start_heartbeat(self, lock: int) -> None:
        """Start the heartbeat process, which inherits the lock as its stdin and outlives the agent.

        It is a background job of a shell that exits, because an agent may kill the descendants of
        its MCP servers as well as its own process group.
        """
        from subprocess import DEVNULL, call

        shell = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh"]
        module = [sys.executable, "-I", "-m", "agent_memory.hooks.heartbeat"]
        command = [*shell, *module, self.folder, os.path.basename(self.path)]
        call(command, stdin=lock, stdout=DEVNULL, stderr=DEVNULL, cwd="/", start_new_session=True)
