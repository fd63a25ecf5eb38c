"""The interface to a service manager, and helpers for calling its program."""

import shlex
import subprocess
from pathlib import Path
from typing import Protocol

from agent_memory.core.errors import UserError
from agent_memory.service.job import Job

CALL_SECONDS = 60  # a restart waits for the old process, which gets STOP_SECONDS
STOP_SECONDS = 20  # from SIGTERM to SIGKILL
RESTART_SECONDS = 10  # between attempts after a failure
OPEN_FILES = 4096  # launchd's default of 256 is too few to watch many projects


class Manager(Protocol):
    """A service manager, such as launchd or systemd, as it concerns our one service."""

    name: str
    program: str

    @property
    def file(self) -> Path:
        """The path of the service's definition."""

    def render(self, job: Job) -> bytes:
        """Return the definition that runs a job."""

    def saved_store(self) -> Path | None:
        """Return the store's folder that the definition names, if it can be read."""

    def unreachable_reason(self) -> str | None:
        """Return why the manager's program cannot run a service for this user, or None."""

    def pid(self) -> int | None:
        """Return the pid of the running service, or None."""

    def enable(self) -> None:
        """Have the service start at login."""

    def restart(self) -> None:
        """End the old process, if any, and start one from the file as it is now."""

    def remove(self) -> None:
        """Stop the service and delete its definition. Either may be absent."""

    def delete_files(self) -> None:
        """Keep the service from starting at the next login, without calling the manager."""


def call(*command: str) -> subprocess.CompletedProcess[str]:
    """Run a manager's command and return its result, whatever its exit status."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=CALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"`{shlex.join(command)}` gave no answer in {CALL_SECONDS} s.") from None


def failure_message(done: subprocess.CompletedProcess[str]) -> str:
    """Return a message that says which command failed, and what it printed."""
    output = " ".join((done.stderr or done.stdout).split()) or f"exit status {done.returncode}"
    return f"`{shlex.join(done.args)}` failed: {output}"


def check(done: subprocess.CompletedProcess[str]) -> None:
    """Raise UserError if a command failed."""
    if done.returncode:
        raise UserError(failure_message(done))
