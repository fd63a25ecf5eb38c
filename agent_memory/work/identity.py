"""Whose work it is: the person's, whichever agent does it, unless another name is chosen.

In a team it is a member's, and the chosen name is a label under theirs, as in `ana/reviewer`.
"""

import os
import pwd
import re

from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.caller import Caller
from pipeline.text import digest, storable

VARIABLE = "AGENT_MEMORY_AGENT_ID"
NOBODY = "/"  # a label under no member
_LONGEST = 100
_LONGEST_WORD = 120


def identity(config: Config, chosen: str | None = None) -> str:
    return checked_agent_id(chosen or os.environ.get(VARIABLE) or config.work.agent_id or login())


def checked_agent_id(name: str) -> str:
    if not 0 < len(name) <= _LONGEST or one_line(storable(name)) != name:
        message = f"An agent id is one line of at most {_LONGEST} characters: not {name[:40]!r}."
        raise UserError(message, "invalid_field", field="agent_id")
    return name


def login() -> str:
    """Not from the environment, which some agents strip."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return f"user-{os.getuid()}"


def under(member: str, label: str | None = None) -> str:
    """No label makes one member's identity another's, since a `/` in a name is escaped."""
    person = member.replace("%", "%25").replace("/", "%2F")
    return f"{person}/{word(label)}" if label and label != member else person


def person_of(identity: str) -> str:
    """Of an identity in a team."""
    return identity.partition("/")[0]


def as_member(caller: Caller) -> Caller:
    """Given one whose `identity` is only a label."""
    assert caller.member
    said = ("agent", "session", "connection", "branch", "commit")
    words = {name: word(text) for name in said if (text := getattr(caller, name))}
    return Caller(**caller._asdict() | words)._replace(
        identity=under(caller.member, caller.identity)
    )


def word(text: str) -> str:
    """For the names that a teammate chooses and a brief shows outside quotation."""
    joined = re.sub(r"[^\w.:@+=/-]", "-", text)
    return joined if len(joined) <= _LONGEST_WORD else f"{joined[:100]}-{digest(joined):x}"
