"""Finding the `codegraph` program, and running it."""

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
    path: str
    seconds: float

    def run(self, *arguments: str, stdin: str = "") -> str:
        """What it printed. Nothing that it started outlives the call."""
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
                printed, complaint = process.communicate(stdin, self.seconds)
            except subprocess.TimeoutExpired:
                detail = f"`codegraph {arguments[0]}` took over {self.seconds:g} s"
                fix = "Try again, or raise code.timeout_seconds in config.toml."
                raise UnavailableError(Problem("timeout", detail, fix)) from None
            finally:
                # The launcher does its work in a child. macOS refuses to signal a group of zombies.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            said = one_line(complaint or printed)[:300].rstrip(".")
            raise self.failure(f"ended with status {process.returncode}" + f": {said}" * bool(said))
        return printed

    def failure(self, what: str) -> UnavailableError:
        fix = f"See what `codegraph status` says, or install it again: `{INSTALL}`."
        return UnavailableError(Problem("failed", f"{self.path} {what}", fix))


def find_program(config: CodeConfig) -> Program:
    """One that is named and missing is absent: another is not run in its place."""
    if config.codegraph != CodeConfig().codegraph:
        name, named_by = config.codegraph, "code.codegraph in config.toml"
    elif os.environ.get(VARIABLE):
        name, named_by = os.environ[VARIABLE], VARIABLE
    else:
        name, named_by = config.codegraph, None
    # A relative folder on PATH would let a checkout supply the program.
    folders = filter(os.path.isabs, [*os.get_exec_path(), os.path.expanduser("~/.local/bin")])
    if found := shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders)):
        return Program(os.path.abspath(found), config.timeout_seconds)
    if named_by:
        detail, fix = f"{name} is not a program", f"Correct {named_by}."
    else:
        detail, fix = "codegraph is not installed", f"Run `{INSTALL}`, then `codegraph init`."
    raise UnavailableError(Problem("absent", detail, fix))
