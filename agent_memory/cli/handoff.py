"""The `handoff` and `resume` commands, for carrying on a session."""

import click

from agent_memory.app.history import open_history
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.recall.handoff import DEFAULT_TOKENS, MIN_TOKENS


@click.command()
@click.argument("id")
@click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS),
    default=DEFAULT_TOKENS,
    help="Keep the brief within this many tokens, counting four bytes as a token.",
)
@options.json
def handoff(id: str, max_tokens: int, json: bool) -> None:
    """Print a brief from which any agent can carry on a session.

    ID is a session's id, the start of an id, or a ref. For example:

    codex "Carry on from this: $(agent-memory handoff ID)"
    """
    history = open_history(options.current_store())
    session, text = history.brief(id, max_tokens)
    if json:
        show_json({"session": session.name, "author": history.author(session), "brief": text})
    else:
        show(text)


@click.command()
@click.argument("id")
@options.json
def resume(id: str, json: bool) -> None:
    """Print the command that reopens a session in its own agent.

    ID is a session's id, the start of an id, or a ref. To run the command:

    eval "$(agent-memory resume ID)"
    """
    command = open_history(options.current_store()).resume_command(id)
    session = command.session
    if json:
        show_json({"session": session.name, "cwd": command.directory, "command": command.line})
    else:
        show(command.line)
    if command.is_for_parent:
        tell("That is a sub-agent, so this resumes the session that started it.")
    if session.cwd and not command.directory:
        tell(f"Its directory, {session.cwd}, is gone. Some agents resume a session only there.")
