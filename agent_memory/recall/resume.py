"""The command with which a session's own agent opens it again."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from agent_memory.core.errors import UserError
from sinks.history import History
from sinks.rows import SessionRow
from sources.registry import SOURCES


@dataclass(frozen=True)
class Resumption:
    session: SessionRow
    directory: str | None  # None if it is unknown or gone
    commands: Sequence[Sequence[str]]

    @property
    def line(self) -> str:
        """For bash, zsh and their like."""
        steps = [["cd", self.directory]] if self.directory else []
        return " && ".join(" ".join(map(_word, step)) for step in [*steps, *self.commands])


def resumption(history: History, session: SessionRow) -> Resumption:
    """A sub-agent cannot be opened alone, so it is the session that started it that is resumed."""
    asked, seen = session, {session.name}
    while session.relation == "subagent" and session.parent not in seen:
        seen.add(str(session.parent))
        session = next(history.sessions("name = ?", session.parent), session)
    commands = [] if session.relation == "subagent" else _commands(session)
    if not commands:
        why = "cannot reopen this session: it no longer has it, or never had it here."
        raise cannot_reopen(asked, f"{session.agent} {why}")
    is_there = os.path.isabs(session.cwd or "") and os.path.isdir(session.cwd or "")
    return Resumption(session, session.cwd if is_there else None, commands)


def cannot_reopen(session: SessionRow, why: str) -> UserError:
    return UserError(
        f"{why} Any agent can carry on from the brief that this prints:\n"
        f"  agent-memory handoff {_word(session.name)}"
    )


def _commands(session: SessionRow) -> Sequence[Sequence[str]]:
    if session.agent not in SOURCES or session.native_id.startswith("-"):  # it would be an option
        return []
    source = SOURCES[session.agent](os.environ)  # the agent does not look in our extra roots
    held = (each for each in source.discover() if each.native_id == session.native_id)
    return next(map(source.resume, held), [])


def _word(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # Plain quotes would let a control character reach the terminal.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
