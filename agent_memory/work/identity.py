"""Identities, which say whose work a task is.

It is the person's, whichever agent does it, unless another name is chosen. Where a store serves
several people, the chosen name is a label under the person's own, as in `ana/reviewer`.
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
_LONGEST_ID = 100
_LONGEST_WORD = 120


def identity(config: Config, chosen: str | None = None) -> str:
    """Return the chosen identity, else the environment's, the config's or the login name."""
    return validate_agent_id(chosen or os.environ.get(VARIABLE) or config.work.agent_id or login())


def validate_agent_id(name: str) -> str:
    """Return the name, or raise if it cannot be an identity."""
    if not 0 < len(name) <= _LONGEST_ID or one_line(storable(name)) != name:
        message = f"An agent id is one line of at most {_LONGEST_ID} characters: not {name[:40]!r}."
        raise UserError(message, "invalid_field", field="agent_id")
    return name


def login() -> str:
    """Return the login name. It is not read from the environment, which some agents strip."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return f"user-{os.getuid()}"


def member_identity(member: str, label: str | None = None) -> str:
    """Return a member's identity, with a label if one is given, as in `ana/reviewer`.

    No label makes one member's identity another's, since a `/` in a name is escaped.
    """
    person = member.replace("%", "%25").replace("/", "%2F")
    return f"{person}/{to_word(label)}" if label and label != member else person


def without_label(identity: str) -> str:
    """Return an identity without its label."""
    return identity.partition("/")[0]


def is_same_person(caller: Caller, owner: str | None) -> bool:
    """Return whether a lease's owner is the caller. A member's label makes nobody else of them."""
    if caller.member:
        return without_label(owner or "") == without_label(caller.identity or "")
    return owner == caller.identity


def with_identity(config: Config, caller: Caller) -> Caller:
    """Return the caller with the identity under which its work is recorded.

    What a member gave as `identity` is only a label, and their other names become single words.
    """
    if not caller.member:
        return caller._replace(identity=identity(config, caller.identity))
    return caller._replace(
        identity=member_identity(caller.member, caller.identity),
        agent=caller.agent and to_word(caller.agent),
        session=caller.session and to_word(caller.session),
        connection=caller.connection and to_word(caller.connection),
        branch=caller.branch and to_word(caller.branch),
        commit=caller.commit and to_word(caller.commit),
    )


def to_word(text: str) -> str:
    """Return a name as one word, since others choose it and a brief shows it outside quotation."""
    joined = re.sub(r"[^\w.:@+=/-]", "-", text)
    return joined if len(joined) <= _LONGEST_WORD else f"{joined[:100]}-{digest(joined):x}"
