"""Runs agentsview, the closest comparable tool, for measurements beside ours."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.processes import BenchmarkError, Cost, cpu_seconds, measure, wait_until
from benchmarks.product import link_history, total_bytes

IDLE_SHARE = 0.05  # of a core, below which the daemon has finished what it does at its start

# A new network namespace has no interface up, not even loopback.
_ISOLATION = ("unshare", "--map-root-user", "--net")
_WITH_LOOPBACK = ("sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_PATH = f"{os.defpath}:/usr/sbin:/sbin"
_SWITCHES = {
    "AGENTSVIEW_NO_DAEMON": "1",  # no command starts one by itself
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "DO_NOT_TRACK": "1",
}


class Peer:
    """The agentsview program, with no network, and with its home and its store in one folder."""

    def __init__(self, program: Path, history: Path, folder: Path) -> None:
        check_isolation()
        self.home = folder / "home"
        self._program = str(program)
        self._data = folder / "data"
        self._synced_by = self._data / "synced-by"  # the version that finished a sync
        self._log = folder / "daemon.log"
        self.home.mkdir(parents=True, exist_ok=True)
        self._data.mkdir(exist_ok=True)
        link_history(history, self.home)
        folders = {"HOME": str(self.home), "AGENTSVIEW_DATA_DIR": str(self._data)}
        self.env = {"PATH": _PATH, "LANG": "C.UTF-8", **folders, **_SWITCHES}

    def version(self) -> str:
        return self._run("version").output.partition("(")[0].strip()

    def empty_store(self) -> None:
        shutil.rmtree(self._data)
        self._data.mkdir()

    def sync(self) -> Cost:
        """Bring the store up to date with the history, and return what that cost."""
        cost = self._run("sync")
        self._synced_by.write_text(self.version())
        return cost

    def store_bytes(self) -> int:
        return total_bytes([file for file in self._data.rglob("*") if file.is_file()])

    @contextmanager
    def serving(self) -> Iterator[list[str]]:
        """Run the daemon, and yield the command of a client in its network namespace.

        A store that an earlier section or run has filled is used as it is.
        """
        if not (self._synced_by.exists() and self._synced_by.read_text() == self.version()):
            self.sync()
        serve = [self._program, "serve", "--no-browser", "--no-sync", "--no-update-check"]
        with (
            self._log.open("w") as log,
            subprocess.Popen(
                [*_ISOLATION, *_WITH_LOOPBACK, *serve],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as daemon,
        ):
            try:
                wait_until(lambda: self._is_listening(daemon), "the peer's daemon to listen")
                wait_until(lambda: _is_idle(daemon.pid), "the peer's daemon to be idle")
                namespaces = (f"--target={daemon.pid}", "--user", "--net")
                yield ["nsenter", *namespaces, "--preserve-credentials", self._program]
            finally:
                daemon.terminate()

    def _is_listening(self, daemon: subprocess.Popen[bytes]) -> bool:
        if daemon.poll() is not None:
            raise BenchmarkError(f"The peer's daemon exited: {self._log.read_text()[-1000:]}")
        return "listening at" in self._log.read_text()

    def _run(self, *arguments: str) -> Cost:
        return measure([*_ISOLATION, self._program, *arguments], self.env, self.home)


def _is_idle(pid: int) -> bool:
    """Watch a process for two seconds, and return whether it did next to nothing."""
    process = psutil.Process(pid)
    before = cpu_seconds(process)
    time.sleep(2)
    return cpu_seconds(process) - before < 2 * IDLE_SHARE


def check_isolation() -> None:
    """Raise BenchmarkError unless a program can be run with no network but its own loopback.

    The peer fetches prices as it syncs, and has no switch to turn that off.
    """
    has_programs = all(shutil.which(name, path=_PATH) for name in ("unshare", "nsenter", "ip"))
    trial = [*_ISOLATION, *_WITH_LOOPBACK, "true"]
    if not has_programs or subprocess.run(trial, env={"PATH": _PATH}).returncode:
        raise BenchmarkError(
            "The peer runs only without a network. That takes Linux with user namespaces allowed,"
            " and `unshare`, `nsenter` and `ip`. Leave out --peer, or provide those."
        )
