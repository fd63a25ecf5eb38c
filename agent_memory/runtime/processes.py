"""The agent's own process."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_GO_BETWEENS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "env", "uv", "uvx"}


class Host:
    """The process that has run this hook or server, through whatever shells."""

    def __init__(self) -> None:
        describe = _from_proc if sys.platform == "linux" else _from_ps
        self.pid = os.getppid()
        parent, self.words = describe(self.pid)
        while parent and os.path.basename(self.words[0]).lstrip("-") in _GO_BETWEENS:
            self.pid = parent
            parent, self.words = describe(parent)

    def runs(self, programs: "Sequence[str]") -> bool:
        """As itself, or as the script of an interpreter. A wrapper that we do not know does not."""
        command = [word for word in self.words if not word.startswith("-")]
        is_script = os.path.basename(self.words[0]) in ("node", "bun")
        names = (os.path.basename(word).partition(".")[0] for word in command[: 1 + is_script])
        return any(name in programs for name in names)


def is_running(pid: int) -> bool:
    """One that has been killed stays listed until its parent asks after it, which some never do."""
    if sys.platform == "linux":
        return _stat(pid)[0] != b"Z"
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _from_proc(pid: int) -> tuple[int, list[str]]:
    """Its parent and its command line."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as line:
            return int(_stat(pid)[1]), os.fsdecode(line.read()).split("\0")
    except OSError:  # gone, or outside our container
        return 0, [""]


def _stat(pid: int) -> list[bytes]:
    """Its state, its parent and so on. One that is gone counts as a zombie."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()
    except OSError:
        return [b"Z", b"0"]


def _from_ps(pid: int) -> tuple[int, list[str]]:
    import subprocess

    command = ["/bin/ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
    words = os.fsdecode(subprocess.run(command, capture_output=True).stdout).split()
    return (int(words[0]), words[1:]) if words[1:] else (0, [""])
