"""Finds the `codegraph` program, and runs it."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from agent_memory.code.codegraph.results import Problem, UnavailableError
from agent_memory.core.config import CodeConfig
from agent_memory.core.text import one_line

VARIABLE = "AGENT_MEMORY_CODEGRAPH"
INSTALL = "npm install --global @colbymchenry/codegraph"
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "CODEGRAPH_TELEMETRY": "0",
    "CODEGRAPH_NO_UPDATE_CHECK": "1",
    "CODEGRAPH_NO_DOWNLOAD": "1",  # or its launcher would fetch a missing runtime
}


@dataclass(frozen=True)
class Program:
    """An installed `codegraph`, and how long one run may take."""

    path: str
    timeout_seconds: float

    def run(self, *arguments: str, stdin: str = "") -> str:
        """Run the program and return its output. No process that it starts outlives the call."""
        # npm's launcher needs `node`, which nvm keeps beside it and off an agent's PATH.
        path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(self.path)])
        try:
            process = subprocess.Popen(
                [self.path, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | OFFLINE | {"PATH": path, "NO_COLOR": "1"},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise self.failure(f"did not start: {error.strerror}") from None
        with process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=self.timeout_seconds)
            except subprocess.TimeoutExpired:
                detail = f"`codegraph {arguments[0]}` took over {self.timeout_seconds:g} s"
                fix = "Try again, or raise code.timeout_seconds in config.toml."
                raise UnavailableError(Problem("timeout", detail, fix)) from None
            finally:
                # The launcher does its work in a child. macOS refuses to signal a group of zombies.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            ending = f"ended with status {process.returncode}"
            message = one_line(stderr or stdout)[:300].rstrip(".")
            raise self.failure(f"{ending}: {message}" if message else ending)
        return stdout

    def failure(self, what: str) -> UnavailableError:
        """Build the error for a run that went wrong. `what` follows the program's path."""
        fix = f"See what `codegraph status` says, or install it again: `{INSTALL}`."
        return UnavailableError(Problem("failed", f"{self.path} {what}", fix))


def find_program(config: CodeConfig) -> Program:
    """Find the program by the config, the environment, PATH and ~/.local/bin, in that order.

    If the user has named a program that is missing, another is not run in its place.
    """
    if config.codegraph != CodeConfig().codegraph:
        name = config.codegraph
        named_by = "code.codegraph in config.toml"
    elif os.environ.get(VARIABLE):
        name = os.environ[VARIABLE]
        named_by = VARIABLE
    else:
        name = config.codegraph
        named_by = None
    # A relative folder on PATH would let a checkout supply the program.
    folders = filter(os.path.isabs, [*os.get_exec_path(), os.path.expanduser("~/.local/bin")])
    if found := shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders)):
        return Program(os.path.abspath(found), config.timeout_seconds)
    if named_by:
        raise UnavailableError(
            Problem("absent", f"{name} is not a program", f"Correct {named_by}.")
        )
    fix = f"Run `{INSTALL}`, then `codegraph init`."
    raise UnavailableError(Problem("absent", "codegraph is not installed", fix))
