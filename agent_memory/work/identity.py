"""Whose work it is: the person's, whichever agent does it, unless another name is chosen."""

import os
import pwd

from agent_memory.config import Config
from agent_memory.errors import UserError
from agent_memory.plain import one_line
from pipeline.text import storable

VARIABLE = "AGENT_MEMORY_AGENT_ID"
_LONGEST = 100


def identity(config: Config, chosen: str | None = None) -> str:
    return checked_agent_id(chosen or os.environ.get(VARIABLE) or config.work.agent_id or _login())


def checked_agent_id(name: str) -> str:
    if not 0 < len(name) <= _LONGEST or one_line(storable(name)) != name:
        message = f"An agent id is one line of at most {_LONGEST} characters: not {name[:40]!r}."
        raise UserError(message, "invalid_field", field="agent_id")
    return name


def _login() -> str:
    """Not from the environment, which some agents strip."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return f"user-{os.getuid()}"
