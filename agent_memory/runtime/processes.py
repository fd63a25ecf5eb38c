"""Finds the agent's process, and tells whether a process is still running."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_LAUNCHERS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "env", "uv", "uvx"}


class AgentProcess:
    """The process that started this hook or server, skipping any shells and launchers between.

    `words` is its command line.
    """

    def __init__(self) -> None:
        describe = _from_proc if sys.platform == "linux" else _from_psutil
        self.pid = os.getppid()
        parent, self.words = describe(self.pid)
        while parent and os.path.basename(self.words[0]).lstrip("-") in _LAUNCHERS:
            self.pid = parent
            parent, self.words = describe(parent)

    def runs(self, programs: "Sequence[str]") -> bool:
        """Return whether the process is one of these programs, or an interpreter running one.

        An unknown wrapper around the program does not count.
        """
        command = [word for word in self.words if not word.startswith("-")]
        is_script = os.path.basename(self.words[0]) in ("node", "bun")
        candidates = command[:2] if is_script else command[:1]
        names = (os.path.basename(word).partition(".")[0] for word in candidates)
        return any(name in programs for name in names)


def is_running(pid: int) -> bool:
    """Return whether a process is alive.

    A killed process stays listed as a zombie until its parent waits for it, which some never do.
    """
    if sys.platform == "linux":
        state, _ = _state_and_parent(pid)
        return state != b"Z"
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _from_proc(pid: int) -> tuple[int, list[str]]:
    """Return a process's parent and command line, from Linux's /proc."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as line:
            _, parent = _state_and_parent(pid)
            return parent, os.fsdecode(line.read()).split("\0")
    except OSError:  # gone, or outside our container
        return 0, [""]


def _state_and_parent(pid: int) -> tuple[bytes, int]:
    """Return a process's state letter and its parent's pid. One that is gone counts as a zombie."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            state, parent, *_ = stat.read().rpartition(b")")[2].split()
    except OSError:
        return b"Z", 0
    return state, int(parent)


def _from_psutil(pid: int) -> tuple[int, list[str]]:
    """Return a process's parent and command line, on a system that has no /proc.

    psutil asks the kernel. Sandboxes refuse to run `ps`, whose output also hides where a word ends.
    """
    import psutil

    try:
        process = psutil.Process(pid)
        return process.ppid(), process.cmdline() or [""]
    except (psutil.Error, OSError):  # gone, or hidden by a sandbox
        return 0, [""]
