"""Builds the command with which a session's own agent opens it again."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_memory.core.errors import UserError
from pipeline.discovery import stat_transcript
from pipeline.privacy.policy import Policy
from pipeline.protocols import Source, Transcript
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
        return shell_line(self.directory, self.commands)


class DeletedError(UserError):
    """An agent no longer has a session, which `restore` can bring back."""


def resume_command(history: History, session: SessionRow) -> ResumeCommand:
    """Return the command that reopens a session.

    A sub-agent cannot be opened alone, so the session that started it is resumed instead.
    """
    top = top_session(history, session)
    if not (commands := native_commands(top)):
        raise _not_there(top)
    return ResumeCommand(
        session=top,
        directory=existing_directory(top),
        commands=commands,
        is_for_parent=top.id != session.id,
    )


def top_session(history: History, session: SessionRow) -> SessionRow:
    """Return a session or, for a sub-agent, the stored one that started it."""
    seen = {session.name}
    while session.relation == "subagent" and session.parent not in seen:
        seen.add(str(session.parent))
        session = history.parent_of(session) or session
    return session


def existing_directory(session: SessionRow) -> str | None:
    """Return the directory in which a session ran, if it is still there."""
    is_there = os.path.isabs(session.cwd or "") and os.path.isdir(session.cwd or "")
    return session.cwd if is_there else None


def shell_line(directory: str | None, commands: Sequence[Sequence[str]]) -> str:
    """Return commands as one line that runs them in a directory."""
    steps = [["cd", directory]] if directory else []
    return " && ".join(" ".join(map(_shell_quote, step)) for step in [*steps, *commands])


def restore_hint(session: SessionRow) -> str:
    """Return a sentence with the command that restores a session."""
    from sources.writers import WRITERS  # which a session that can be resumed does not need

    command = f"agent-memory restore {_shell_quote(session.name)}"
    if session.agent in WRITERS:
        return f"This brings it back:\n  {command}\n"
    return f"This carries it into another agent:\n  {command} --to RUNTIME\n"


def _not_there(session: SessionRow) -> UserError:
    from sources.writers import WRITERS

    why = "cannot reopen this session: it no longer has it, or never had it here."
    error = cannot_reopen(session, f"{session.agent} {why} {restore_hint(session)}")
    return DeletedError(str(error)) if session.agent in WRITERS else error


def cannot_reopen(session: SessionRow, why: str) -> UserError:
    """Return an error that gives the reason, and suggests a handoff instead."""
    separator = "" if why.endswith("\n") else " "
    return UserError(
        f"{why}{separator}Any agent can carry on from the brief that this prints:\n"
        f"  agent-memory handoff {_shell_quote(session.name)}"
    )


def native_commands(session: SessionRow) -> Sequence[Sequence[str]]:
    """Return the commands with which its agent reopens a session, or none if it cannot."""
    if session.relation == "subagent" or session.native_id.startswith("-"):  # it would be an option
        return []
    return next((source.resume(transcript) for source, transcript in _transcripts(session)), [])


def is_behind(history: History, session: SessionRow, policy: Policy) -> bool:
    """Return whether a session's transcript has changed since it was last captured."""
    read = set(history.sql.rows("SELECT signature FROM cursors WHERE id = ?", session.name))
    stats = (stat_transcript(*found, policy) for found in _transcripts(session))
    return any((stat.signature,) not in read for stat in stats)


def _transcripts(session: SessionRow) -> Iterator[tuple[Source, Transcript]]:
    """Yield the transcript that a session's agent has of it, if there is one."""
    if session.agent in SOURCES:
        source = SOURCES[session.agent](os.environ)  # the agent does not look in our extra roots
        found = (each for each in source.discover() if each.native_id == session.native_id)
        yield from ((source, transcript) for transcript in found)


def _shell_quote(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # Plain quotes would let a control character reach the terminal.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
