"""The `restore` command, which writes a stored session for an agent to resume."""

from collections.abc import Iterator

import click

from agent_memory.app import restore as use_case
from agent_memory.cli import options
from agent_memory.cli.handoff import run_in_shell
from agent_memory.cli.session_argument import chosen_session, session_id
from agent_memory.cli.terminal import short_path, show, show_json, tell
from agent_memory.core.text import format_count
from sources.writers import WRITERS

MIN_TOKENS = 2000


@click.command()
@session_id
@click.option(
    "--to",
    metavar="RUNTIME",
    shell_complete=lambda _, __, typed: [each for each in WRITERS if each.startswith(typed)],
    help=f"Write it as a new session of this agent: {', '.join(WRITERS)}.",
)
@click.option(
    "--cwd",
    metavar="DIR",
    shell_complete=click.Path(file_okay=False).shell_complete,
    help="Carry on in this directory, if the session's own is gone.",
)
@click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS, options.MAX_COUNT),
    help="Give the model at most this much of the session. The default depends on the agent.",
)
@click.option("--dry-run", is_flag=True, help="Show where it would be written, and write nothing.")
@click.option("--run", is_flag=True, help="Run the command instead of printing it.")
@options.json
def restore(
    id: str | None,
    to: str | None,
    cwd: str | None,
    max_tokens: int | None,
    dry_run: bool,
    run: bool,
    json: bool,
) -> None:
    """Bring back a session that its agent deleted, or carry it into another agent.

    ID is a session's id, the start of an id, a ref, or `last`. With no ID, you choose from a list.
    This creates a session that the agent can resume, and prints the command that does so. It never
    changes or deletes a file.
    """
    if run and (json or dry_run):
        raise click.UsageError("--run cannot be given with --json or --dry-run.")
    store = options.current_store()
    id = chosen_session(store, id, "restore", json)
    request = use_case.Request(id, to=to, cwd=cwd, max_tokens=max_tokens, dry_run=dry_run)
    restored = use_case.restore(store, request)
    report = show if dry_run and not json else tell
    verb = "Would write" if dry_run else "Wrote"
    report(f"{verb} {restored.name} to {short_path(restored.path)}")
    for remark in _remarks(restored):
        tell(remark)
    if json:
        show_json(
            {
                "session": restored.name,
                "agent": restored.agent,
                "native_id": restored.native_id,
                "path": str(restored.path),
                "cwd": restored.directory,
                "command": restored.command,
            }
        )
    elif run:
        run_in_shell(restored.command)
    elif not dry_run:
        show(restored.command)


def _remarks(restored: use_case.Restored) -> Iterator[str]:
    origin = restored.origin
    if restored.is_for_parent:
        yield "That is a sub-agent, so this is the session that started it."
    if restored.agent == origin.agent and restored.name != origin.name:
        yield f"It has a new id, and {origin.name} stays as it is stored."
    if restored.is_quotation:
        yield f"The session is {origin.author}'s, so the agent is given it as a quotation."
    yield "Secrets stay redacted. Thinking, images and pruned output do not return."
    if count := restored.calls_as_text:
        yield f"Quoted as text, instead of as the agent's own calls: {format_count(count, 'call')}."
    if count := restored.outputs_left_out:
        yield f"Left out to fit the context: the output of {format_count(count, 'old call')}."
    if count := restored.turns_left_out:
        yield f"Left out to fit the context: {format_count(count, 'old turn')}."
        yield "The handoff brief stands in for them."
    if not restored.directory:
        yield f"Its directory, {origin.cwd}, is gone, so run this where the work is now."
