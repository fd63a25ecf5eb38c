"""The `handoff` and `resume` commands, for carrying on a session."""

import os
import signal

import click

from agent_memory.app.history import open_history
from agent_memory.cli import options
from agent_memory.cli.session_argument import chosen_session, session_id
from agent_memory.cli.terminal import (
    ask_yes_no,
    is_interactive,
    is_read_by_person,
    page_output,
    show,
    show_json,
    show_quotation,
    tell,
)
from agent_memory.recall.handoff import DEFAULT_TOKENS, MIN_TOKENS


@click.command()
@session_id
@click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS, options.MAX_COUNT),
    default=DEFAULT_TOKENS,
    help="Keep the brief within this many tokens, counting four bytes as a token.",
)
@options.json
def handoff(id: str | None, max_tokens: int, json: bool) -> None:
    """Print a brief from which any agent can carry on a session.

    ID is a session's id, the start of an id, a ref, or `last`. With no ID, you choose from a list.
    For example:

    codex "Carry on from this: $(agent-memory handoff last)"
    """
    history = open_history(options.current_store())
    id = chosen_session(history.store, id, "hand off", json)
    session, text = history.brief(id, max_tokens)
    if json:
        show_json({"session": session.name, "author": history.author(session), "brief": text})
    else:
        page_output()
        show_quotation(text)


@click.command()
@session_id
@click.option("--run", is_flag=True, help="Run the command instead of printing it.")
@options.json
def resume(id: str | None, run: bool, json: bool) -> None:
    """Print the command that reopens a session in its own agent.

    ID is a session's id, the start of an id, a ref, or `last`. With no ID, you choose from a list.
    To run the command, add --run, or use:

    eval "$(agent-memory resume last)"
    """
    from agent_memory.recall.resume import DeletedError  # it imports every source

    if run and json:
        raise click.UsageError("Give either --run or --json.")
    history = open_history(options.current_store())
    id = chosen_session(history.store, id, "resume", json)
    try:
        command = history.resume_command(id)
    except DeletedError:
        question = "Its agent no longer has this session. Restore it?"
        if json or not (is_interactive() and ask_yes_no(question)):
            raise
        from agent_memory.cli.restore import restore  # which only a deleted session needs

        click.get_current_context().invoke(restore, id=id, run=run)
        return
    session = command.session
    if json:
        show_json({"session": session.name, "cwd": command.directory, "command": command.line})
    elif not run:
        show(command.line)
    if command.is_for_parent:
        tell("That is a sub-agent, so this resumes the session that started it.")
    if session.cwd and not command.directory:
        tell(f"Its directory, {session.cwd}, is gone. Some agents resume a session only there.")
    if run:
        run_in_shell(command.line)
    elif is_read_by_person() and not json:
        tell("Add --run to run this at once.")


def run_in_shell(line: str) -> None:
    """Replace this process with a shell command, which starts as if the person had typed it."""
    context = click.get_current_context()
    inherited = context.obj
    context.close()
    os.umask(inherited.umask)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe("bash", ["bash", "-c", line], inherited.environment)
