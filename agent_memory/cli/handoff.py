"""`handoff` and `resume`."""

import click

from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.recall.handoff import DEFAULT_TOKENS, MIN_TOKENS
from agent_memory.recall.reader import reader_of
from agent_memory.recall.service import find


@click.command()
@click.argument("id")
@click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS),
    default=DEFAULT_TOKENS,
    help="The budget. A token is four bytes.",
)
@options.json
def handoff(id: str, max_tokens: int, json: bool) -> None:
    """Print a brief from which any agent can carry on a session.

    ID is a session's id or its start, or a ref. For example:

    codex "Carry on from this: $(agent-memory handoff ID)"
    """
    reader = reader_of(options.current_store())
    session, text = reader.brief(id, max_tokens)
    if json:
        show_json({"session": session.name, "author": reader.author(session), "brief": text})
    else:
        show(text)


@click.command()
@click.argument("id")
@options.json
def resume(id: str, json: bool) -> None:
    """Print the command that reopens a session in its own agent.

    ID is a session's id or its start, or a ref. To run the command:

    eval "$(agent-memory resume ID)"
    """
    from agent_memory.recall.resume import cannot_reopen, resumption  # imports every source

    store = options.current_store()
    if theirs := reader_of(store).elsewhere(id):
        raise cannot_reopen(theirs, f"This session is {theirs.author}'s, from another machine.")
    with store.reading() as history:
        asked, _ = find(history, id)
        found = resumption(history, asked)
    session = found.session
    if json:
        show_json({"session": session.name, "cwd": found.directory, "command": found.line})
    else:
        show(found.line)
    if session.id != asked.id:
        tell("That is a sub-agent, so this resumes the session that started it.")
    if session.cwd and not found.directory:
        tell(f"Its directory, {session.cwd}, is gone. Some agents resume a session only there.")
