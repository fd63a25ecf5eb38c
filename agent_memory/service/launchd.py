"""The service on macOS: an agent in the user's login session."""

import os
import plistlib
import re
import sys
from pathlib import Path
from time import sleep
from xml.parsers.expat import ExpatError

import agent_memory
from agent_memory.core.errors import UserError
from agent_memory.service.job import Job
from agent_memory.service.manager import (
    OPEN_FILES,
    RESTART_SECONDS,
    STOP_SECONDS,
    call,
    check,
    failure_message,
)
from pipeline.folder_access import protected_folder

LABEL = "dev.agent-memory.ingest"

_STILL_UNLOADING = (5, 37)  # from `bootstrap`: "Input/output error", "already in progress"
_UNLOADED = (3, 36, 113)  # from `bootout`: no such process, now in progress, no such service
_RETRY_SECONDS = 0.5
_ATTEMPTS = int((STOP_SECONDS + 5) / _RETRY_SECONDS)


class Launchd:
    """The `Manager` for macOS, which works through `launchctl`."""

    name = "launchd"
    program = "launchctl"

    def __init__(self) -> None:
        self.file = Path.home().absolute() / "Library/LaunchAgents" / f"{LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def render(self, job: Job) -> bytes:
        _check_readable(job)
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": job.command,
                "EnvironmentVariables": job.environment,
                "RunAtLoad": True,
                # A watcher that gives way to another exits 0, and must not come back.
                "KeepAlive": {"SuccessfulExit": False},
                "ThrottleInterval": RESTART_SECONDS,
                "ExitTimeOut": STOP_SECONDS,
                # Every other type has its I/O throttled. The embedder lowers its own priority.
                "ProcessType": "Interactive",
                "SoftResourceLimits": {"NumberOfFiles": OPEN_FILES},
                "Umask": 0o077,
                "StandardErrorPath": str(job.errors),
            }
        )

    def saved_store(self) -> Path | None:
        try:
            saved = plistlib.loads(self.file.read_bytes())
            return Path(saved["EnvironmentVariables"]["AGENT_MEMORY_HOME"])
        except (OSError, ValueError, ExpatError, KeyError, TypeError):
            return None

    def unreachable_reason(self) -> str | None:
        done = call(self.program, "print", self._domain)
        if done.returncode:
            return f"launchd has no desktop login for you ({failure_message(done)})"
        return None

    def pid(self) -> int | None:
        output = call(self.program, "print", self._target).stdout
        found = re.search(r"^\s*pid = (\d+)$", output, re.MULTILINE)
        return int(found[1]) if found else None

    def enable(self) -> None:
        check(call(self.program, "enable", self._target))

    def restart(self) -> None:
        # `kickstart -k` would keep the old definition: launchd reads a plist only on bootstrap.
        self._boot_out()
        for _ in range(_ATTEMPTS):
            done = call(self.program, "bootstrap", self._domain, str(self.file))
            if done.returncode not in _STILL_UNLOADING:
                break
            sleep(_RETRY_SECONDS)
        check(done)
        # launchd may put off RunAtLoad. Without -k, this leaves a running process alone.
        call(self.program, "kickstart", self._target)

    def remove(self) -> None:
        self._boot_out()
        self.delete_files()

    def delete_files(self) -> None:
        self.file.unlink(missing_ok=True)

    def _boot_out(self) -> None:
        if call(self.program, "print", self._target).returncode:
            return
        done = call(self.program, "bootout", self._target)
        if done.returncode not in _UNLOADED:
            check(done)


def _check_readable(job: Job) -> None:
    """Raise UserError if the service needs a folder that macOS would keep it out of."""
    reinstall = (
        "Move the clone out of it and install again, or install a copy with `pipx install .`."
    )
    needs = [
        *((path, reinstall) for path in (job.command[0], sys.prefix, agent_memory.__file__)),
        (str(job.errors.parent), "Move the store, and set AGENT_MEMORY_HOME to its new folder."),
    ]
    of_home = protected_folder(os.path.realpath(Path.home()))  # on another drive, it is no obstacle
    for path, fix in needs:
        folder = protected_folder(path) or protected_folder(os.path.realpath(path))
        if folder not in (None, of_home):
            raise UserError(
                f"The service needs {path}, and macOS lets no service read in {folder}. {fix}"
                " Until then, hooks still capture your sessions."
            )
