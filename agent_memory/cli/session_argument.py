"""The ID argument of the commands that take a session: an id, `last`, or nothing for a picker."""

import click

from agent_memory.cli import completion
from agent_memory.cli.terminal import is_interactive
from agent_memory.core.errors import UserError
from agent_memory.recall.latest import LAST, latest_session
from agent_memory.store.context import StoreContext

session_id = click.argument("id", required=False, shell_complete=completion.sessions)


def chosen_session(store: StoreContext, id: str | None, verb: str, json: bool) -> str:
    """Return the id or ref of the session that the person means.

    With no id they choose one in the picker, where Enter is said to `verb` it. That needs a
    terminal, and never happens with `json`.
    """
    if id is not None:
        return latest_session(store).name if id.strip() == LAST else id
    if json or not is_interactive():
        raise click.UsageError(
            "Give a session's id, a ref or `last`. On a terminal, and without --json, you can"
            " give none and choose from a list."
        )
    from agent_memory.app.session_choices import SessionChoices
    from agent_memory.cli.picker import pick

    choices = SessionChoices(store)
    if not choices.matching(""):
        raise UserError("Nothing is captured yet. Run `agent-memory ingest`.")
    choice = pick(choices, verb)
    if choice is None:
        raise KeyboardInterrupt  # cancelling ends the command as Ctrl-C does
    return choice.id
