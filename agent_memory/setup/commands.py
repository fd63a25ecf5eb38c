"""The command lines with which agents run us."""

import os
import shlex
import sys
from dataclasses import dataclass, field

from agent_memory.connect.agent import NAME
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.paths import usual_folder

STORE_VARIABLE = "AGENT_MEMORY_HOME"

# Some agents deny a tool call whose hook fails, as it would once the program is gone.
_FAIL_OPEN = " 2>/dev/null || true"


@dataclass(frozen=True)
class Program:
    """By default it is looked for on PATH, as suits a file that is for any machine."""

    path: str = NAME
    environment: dict[str, str] = field(default_factory=dict)
    folder: str | None = None  # to look in before PATH

    def hook(self, runtime: str, event: str) -> str:
        words = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        words += [f'PATH={shlex.quote(self.folder)}:"$PATH"'] if self.folder else []
        return " ".join([*words, shlex.join([self.path, "hook", runtime, event])]) + _FAIL_OPEN

    def server(self, runtime: str) -> list[str]:
        return [self.path, "mcp", "--runtime", runtime]

    def for_a_project(self) -> "Program":
        """Works here whatever PATH is, and in a teammate's clone with their own installation."""
        folder = os.path.dirname(self.path)
        return Program(self.path) if os.pathsep in folder else Program(folder=folder)


def this_program(home: Home) -> Program:
    """Some agents clear the environment, so a store that a variable has moved is named."""
    started_as = os.path.abspath(sys.argv[0])
    beside_python = os.path.join(os.path.dirname(os.path.abspath(sys.executable)), NAME)
    path = started_as if os.path.basename(started_as) == NAME else beside_python
    store = str(home.folder)
    for place in (path, store):
        if not place.isprintable():
            raise UserError(f"{place!a} has a control character or is not UTF-8. Rename it.")
    return Program(path, {} if store == usual_folder() else {STORE_VARIABLE: store})


def hook_event(command: str) -> str | None:
    """The event, if this is a hook's command as `Program` writes it, wherever it was installed."""
    try:
        *settings, program, verb, _, event = shlex.split(command.removesuffix(_FAIL_OPEN))
    except ValueError:
        return None
    is_ours = (os.path.basename(program), verb) == (NAME, "hook") and command.endswith(_FAIL_OPEN)
    only_settings = all(word.startswith((f"{STORE_VARIABLE}=", "PATH=")) for word in settings)
    return event if is_ours and only_settings else None
