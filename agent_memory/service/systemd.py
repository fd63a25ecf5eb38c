"""The service on Linux: a unit of the user's own systemd."""

import os
import re
import subprocess
from pathlib import Path

from agent_memory.service.job import Job
from agent_memory.service.manager import RESTART_SECONDS, STOP_SECONDS, call, check, failure_message

UNIT = "agent-memory.service"

_TEMPLATE = """\
# Written by `agent-memory service install`, which replaces it.
# To add to it: systemctl --user edit {unit}

[Unit]
Description=Agent Memory: capture coding agents' sessions
# Never give up: a full disk or a wrong config gets mended.
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
# A watcher that gives way to another exits 0, and must not come back.
Restart=on-failure
RestartSec={restart}
# SIGTERM goes to the watcher alone, which ends its embedder.
KillMode=mixed
TimeoutStopSec={stop}
UMask=0077
StandardError=truncate:{errors}

[Install]
WantedBy=default.target
"""
_SAVED_STORE = re.compile(r'^Environment="AGENT_MEMORY_HOME=(.*)"$', re.MULTILINE)
# systemd refuses these in a program's path, however they are escaped. It would also expand a `$`
# in argv[0], by which Python finds its environment, but not in the path that it runs.
_NOT_IN_A_PROGRAM = re.compile(r"""["'\\$*?\[]""")


class Systemd:
    """The `Manager` for Linux, which works through `systemctl --user`."""

    name = "systemd"
    program = "systemctl"

    def __init__(self) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME", ""))
        if not config.is_absolute():
            config = Path.home().absolute() / ".config"
        self.file = config / "systemd/user" / UNIT

    def render(self, job: Job) -> bytes:
        command = job.command
        if _NOT_IN_A_PROGRAM.search(command[0]):
            command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
        settings = (f"{name}={value}" for name, value in job.environment.items())
        return _TEMPLATE.format(
            unit=UNIT,
            command=" ".join(_quote(word.replace("$", "$$")) for word in command),
            environment="\n".join(f"Environment={_quote(setting)}" for setting in settings),
            restart=RESTART_SECONDS,
            stop=STOP_SECONDS,
            errors=str(job.errors).replace("%", "%%"),  # this setting takes no quotes
        ).encode()

    def saved_store(self) -> Path | None:
        try:
            found = _SAVED_STORE.search(self.file.read_text("utf-8", "replace"))
        except OSError:
            return None
        return Path(re.sub(r"[\\%](.)", r"\1", found[1])) if found else None

    def unreachable_reason(self) -> str | None:
        done = self._call("show", "--property=Version")
        if done.returncode:
            return f"systemd runs no user manager for you ({failure_message(done)})"
        return None

    def pid(self) -> int | None:
        output = self._call("show", "--property=MainPID", UNIT).stdout
        found = re.search(r"^MainPID=([1-9]\d*)$", output, re.MULTILINE)
        return int(found[1]) if found else None

    def enable(self) -> None:
        # By path, so that a manager with another XDG_CONFIG_HOME than ours links to the file.
        check(self._call("enable", str(self.file)))

    def restart(self) -> None:
        check(self._call("daemon-reload"))
        check(self._call("restart", UNIT))

    def remove(self) -> None:
        # Both fail for a unit that systemd cannot load, which must still be removable.
        stopped = self._call("stop", UNIT)
        if self.pid():
            check(stopped)
        self._call("disable", UNIT)
        self.delete_files()
        check(self._call("daemon-reload"))
        self._call("reset-failed", UNIT)

    def delete_files(self) -> None:
        (self.file.parent / "default.target.wants" / UNIT).unlink(missing_ok=True)
        self.file.unlink(missing_ok=True)

    def _call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return call(self.program, "--user", *arguments)


def _quote(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
