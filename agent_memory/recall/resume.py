"""Builds the command with which a session's own agent opens it again."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from agent_memory.core.errors import UserError
from sinks.history import History
from sinks.rows import SessionRow
from sources.registry import SOURCES


@dataclass(frozen=True)
class ResumeCommand:
    """The commands that reopen a session, and the directory to run them in."""

    session: SessionRow
    directory: str | None  # None if it is unknown or gone
    commands: Sequence[Sequence[str]]
    is_for_parent: bool  # a sub-agent was asked for, and `session` is the one that started it

    @property
    def line(self) -> str:
        """The commands as one line for bash, zsh and similar shells."""
        steps = [["cd", self.directory]] if self.directory else []
        return " && ".join(" ".join(map(_shell_quote, step)) for step in [*steps, *self.commands])


def resume_command(history: History, session: SessionRow) -> ResumeCommand:
    """Return the command that reopens a session.

    A sub-agent cannot be opened alone, so the session that started it is resumed instead.
    """
    asked = session
    seen = {session.name}
    while session.relation == "subagent" and session.parent not in seen:
        seen.add(str(session.parent))
        session = history.parent_of(session) or session
    commands = [] if session.relation == "subagent" else _commands(session)
    if not commands:
        why = "cannot reopen this session: it no longer has it, or never had it here."
        raise cannot_reopen(asked, f"{session.agent} {why}")
    is_there = os.path.isabs(session.cwd or "") and os.path.isdir(session.cwd or "")
    return ResumeCommand(
        session=session,
        directory=session.cwd if is_there else None,
        commands=commands,
        is_for_parent=session.id != asked.id,
    )


def cannot_reopen(session: SessionRow, why: str) -> UserError:
    """Return an error that gives the reason, and suggests a handoff instead."""
    return UserError(
        f"{why} Any agent can carry on from the brief that this prints:\n"
        f"  agent-memory handoff {_shell_quote(session.name)}"
    )


def _commands(session: SessionRow) -> Sequence[Sequence[str]]:
    if session.agent not in SOURCES or session.native_id.startswith("-"):  # it would be an option
        return []
    source = SOURCES[session.agent](os.environ)  # the agent does not look in our extra roots
    transcripts = (each for each in source.discover() if each.native_id == session.native_id)
    return next(map(source.resume, transcripts), [])


def _shell_quote(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # Plain quotes would let a control character reach the terminal.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
