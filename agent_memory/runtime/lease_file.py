"""A session that holds a task has a record here, so that the hooks of others need not ask."""

import os
import sys
import time

from agent_memory.runtime import locks
from agent_memory.runtime.processes import Host
from agent_memory.runtime.state_file import LockedJsonFile, file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

LEASES_FOLDER = "holding"
# How long a lease is kept for a session that does nothing.
WHILE_OPEN_SECONDS = 8 * 3600
WHILE_IN_DOUBT_SECONDS = 30 * 60  # between turns, if its agent's process outlives sessions
_RENEWALS_A_LEASE = 4


class LeaseFile(LockedJsonFile):
    """The store has the last word on who holds what. This only says whom to ask about."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(os.path.join(folder, LEASES_FOLDER), name)
        self.folder = folder

    @classmethod
    def of(cls, folder: str, holder: str) -> "LeaseFile":
        return cls(folder, file_name(holder))

    @classmethod
    def every(cls, folder: str) -> "Iterator[LeaseFile]":
        if os.path.isdir(inside := os.path.join(folder, LEASES_FOLDER)):
            yield from (cls(folder, name) for name in os.listdir(inside) if "." not in name)

    @property
    def caller(self) -> dict[str, str | None]:
        return dict(self._facts.get("caller", {}))

    @property
    def leases(self) -> dict[str, int]:
        """For each identity that it holds a task as, the shortest lease in seconds."""
        return dict(self._facts.get("leases", {}))

    @property
    def process(self) -> int:
        """The session can last no longer than this one."""
        return int(self._facts.get("process", 0))

    @property
    def ends_with_process(self) -> bool:
        """Whether that is known to be its agent's."""
        return bool(self._facts.get("ends_with_process"))

    @property
    def has_ended(self) -> bool:
        return bool(self._facts.get("has_ended"))

    @property
    def is_abandoned(self) -> bool:
        return bool(time.time() > self._facts.get("until", 0))

    @property
    def is_renewal_due(self) -> bool:
        since = time.time() - self._facts.get("renewed_at", 0)
        return not 0 <= since < min(self.leases.values(), default=0) / _RENEWALS_A_LEASE

    def put_off_renewal(self) -> None:
        """After one that may have taken a call to a team server, which not every hook should."""
        if self.leases:
            self._facts["renewed_at"] = time.time()

    def enter(self, caller: dict[str, str | None], identity: str, seconds: int | None) -> None:
        """`seconds` is None if it holds nothing as that identity."""
        leases = {name: s for name, s in (self.leases | {identity: seconds}).items() if s}
        self._facts = self._facts | {"caller": caller, "leases": leases} if leases else {}

    def drop(self) -> None:
        self._facts = {}

    def end(self) -> None:
        if self.leases:
            self._facts["has_ended"] = True

    def keep(self, programs: "Sequence[str]", seconds: int, server: int | None = None) -> bool:
        """The session is alive. Returns whether a keeper is renewing its leases from now on."""
        if not self.leases:
            return False
        self._facts |= {"has_ended": False, "until": time.time() + seconds}
        if (host := Host()).runs(programs):
            self._facts |= {"process": host.pid, "ends_with_process": True}
        elif server:
            self._facts |= {"process": server, "ends_with_process": False}
        with locks.Lock(f"{self.path}.keeper") as lock:
            if not lock.take():
                return True
            if not (server or host.runs(programs)):
                return False
            self._start_keeper(lock.descriptor)
        return True

    def _start_keeper(self, lock: int) -> None:
        """It inherits the lock, and outlives the agent's process group."""
        from subprocess import DEVNULL, Popen

        module = [sys.executable, "-I", "-m", "agent_memory.hooks.heartbeat"]
        command = [*module, self.folder, os.path.basename(self.path)]
        Popen(command, stdin=lock, stdout=DEVNULL, stderr=DEVNULL, cwd="/", start_new_session=True)
