"""What we need of a service manager, and how its program is called."""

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
    name: str
    program: str

    @property
    def file(self) -> Path:
        """Where the service's definition goes."""

    def render(self, job: Job) -> bytes: ...

    def saved_store(self) -> Path | None:
        """The store's folder that the definition names, if there is one to read."""

    def unreachable(self) -> str | None:
        """Why the program, which exists, can run no service for this user."""

    def pid(self) -> int | None: ...

    def enable(self) -> None:
        """Have the service start at login."""

    def restart(self) -> None:
        """End the old process, if any, and start one from the file as it is now."""

    def remove(self) -> None:
        """Stop the service and delete its definition. Either may be absent."""

    def delete_files(self) -> None:
        """Keep the service from starting at the next login, without calling the manager."""


def call(*command: str) -> subprocess.CompletedProcess[str]:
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


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    said = " ".join((done.stderr or done.stdout).split()) or f"exit status {done.returncode}"
    return f"`{shlex.join(done.args)}` failed: {said}"


def check(done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        raise UserError(complaint(done))
