"""Builds and recognises the command lines with which agents run our hooks and server."""

import os
import shlex
import sys
from dataclasses import dataclass, field
from functools import cache

from agent_memory.connect.agent import NAME
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.paths import default_folder

STORE_VARIABLE = "AGENT_MEMORY_HOME"

# Some agents deny a tool call whose hook fails, as it would once the program is gone.
_FAIL_OPEN = " 2>/dev/null || true"


@dataclass(frozen=True)
class Program:
    """How to start `agent-memory`. By default it is found on PATH, which suits any machine."""

    path: str = NAME
    environment: dict[str, str] = field(default_factory=dict)
    folder: str | None = None  # to look in before PATH

    def hook(self, runtime: str, event: str) -> str:
        """Return the shell command for a hook."""
        words = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        if self.folder:
            words.append(f'PATH={shlex.quote(self.folder)}:"$PATH"')
        return " ".join([*words, shlex.join([self.path, "hook", runtime, event])]) + _FAIL_OPEN

    def server(self, runtime: str) -> list[str]:
        """Return the command that starts the MCP server."""
        return [self.path, "mcp", "--runtime", runtime]

    def for_project(self) -> "Program":
        """Return the form to write in a project's files, which teammates share.

        It works here whatever PATH is, and in a teammate's clone with their own installation.
        """
        folder = os.path.dirname(self.path)
        return Program(self.path) if os.pathsep in folder else Program(folder=folder)


def this_program(home: Home) -> Program:
    """Return the running installation, by its absolute path.

    Some agents clear the environment, so a store that is not in the default folder is named.
    """
    started_as = os.path.abspath(sys.argv[0])
    beside_python = os.path.join(os.path.dirname(os.path.abspath(sys.executable)), NAME)
    path = started_as if os.path.basename(started_as) == NAME else beside_python
    store = str(home.folder)
    for place in (path, store):
        if not place.isprintable():
            raise UserError(f"{place!a} has a control character or is not UTF-8. Rename it.")
    return Program(path, {} if store == default_folder() else {STORE_VARIABLE: store})


@cache  # each edit of a file looks at all of its commands again, and `shlex` is slow
def hook_event(command: str) -> str | None:
    """Return the event of a hook command that any installation of ours wrote, or else None."""
    try:
        *settings, program, verb, _, event = shlex.split(command.removesuffix(_FAIL_OPEN))
    except ValueError:
        return None
    is_ours = (os.path.basename(program), verb) == (NAME, "hook") and command.endswith(_FAIL_OPEN)
    only_settings = all(word.startswith((f"{STORE_VARIABLE}=", "PATH=")) for word in settings)
    return event if is_ours and only_settings else None
