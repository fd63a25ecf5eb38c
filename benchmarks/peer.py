"""Runs agentsview, the closest comparable tool, for measurements beside ours."""

import os
import shutil
import subprocess
from pathlib import Path

from benchmarks.processes import BenchmarkError, Cost, measure
from benchmarks.product import link_history, total_bytes

# A new network namespace has no interface up, not even loopback.
_ISOLATION = ("unshare", "--map-root-user", "--net")
_SWITCHES = {
    "AGENTSVIEW_NO_DAEMON": "1",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "DO_NOT_TRACK": "1",
}


class Peer:
    """The agentsview program, with a scratch home, no network and no daemon."""

    def __init__(self, program: Path, history: Path, folder: Path) -> None:
        check_isolation()
        self.command = [*_ISOLATION, str(program)]
        self.home = folder / "peer-home"
        self._data = folder / "peer-data"
        self.home.mkdir()
        self._data.mkdir()
        link_history(history, self.home)
        folders = {"HOME": str(self.home), "AGENTSVIEW_DATA_DIR": str(self._data)}
        self.env = {"PATH": os.defpath, "LANG": "C.UTF-8", **folders, **_SWITCHES}

    def run(self, *arguments: str) -> Cost:
        """Run one of the peer's commands, and return what it cost."""
        return measure([*self.command, *arguments], self.env, self.home)

    def version(self) -> str:
        return self.run("version").output.partition("(")[0].strip()

    def store_bytes(self) -> int:
        return total_bytes([file for file in self._data.rglob("*") if file.is_file()])


def check_isolation() -> None:
    """Raise BenchmarkError unless a program can be run with no network.

    The peer fetches prices as it syncs, and has no switch to turn that off.
    """
    if not shutil.which("unshare") or subprocess.run([*_ISOLATION, "true"]).returncode:
        raise BenchmarkError(
            f"The peer runs only without a network, and `{' '.join(_ISOLATION)}` does not work"
            " here. Leave out --peer, or use Linux with user namespaces allowed."
        )
