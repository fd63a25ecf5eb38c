"""The `restore` command, which writes a stored session for an agent to resume."""

from collections.abc import Iterator

import click

from agent_memory.app import restore as use_case
from agent_memory.cli import options
from agent_memory.cli.terminal import short_path, show, show_json, tell
from agent_memory.core.text import format_count
from sources.writers import WRITERS

MIN_TOKENS = 2000


@click.command()
@click.argument("id")
@click.option(
    "--to",
    metavar="RUNTIME",
    help=f"Write it as a new session of this agent: {', '.join(WRITERS)}.",
)
@click.option(
    "--cwd", metavar="DIR", help="Carry on in this directory, if the session's own is gone."
)
@click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS),
    help="Give the model at most this much of the session. The default depends on the agent.",
)
@click.option("--dry-run", is_flag=True, help="Show where it would be written, and write nothing.")
@options.json
def restore(
    id: str, to: str | None, cwd: str | None, max_tokens: int | None, dry_run: bool, json: bool
) -> None:
    """Bring back a session that its agent deleted, or carry it into another agent.

    ID is a session's id, the start of an id, or a ref. This creates a session that the agent can
    resume, and prints the command that does so. It never changes or deletes a file.
    """
    request = use_case.Request(id, to=to, cwd=cwd, max_tokens=max_tokens, dry_run=dry_run)
    show_restored(use_case.restore(options.current_store(), request), dry_run, json)


def show_restored(restored: use_case.Restored, dry_run: bool = False, json: bool = False) -> None:
    """Say what was written and what it lacks, and print the command that resumes it."""
    tell(f"{'Would write' if dry_run else 'Wrote'} {restored.name} to {short_path(restored.path)}")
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
    elif not dry_run:
        show(restored.command)


def _remarks(restored: use_case.Restored) -> Iterator[str]:
    origin = restored.origin
    if restored.is_for_parent:
        yield "That is a sub-agent, so this is the session that started it."
    if restored.is_quotation:
        yield f"The session is {origin.author}'s, so the agent is given it as a quotation."
    yield "Secrets stay redacted. Thinking, images and pruned output do not return."
    if count := restored.calls_as_text:
        yield f"Quoted as text, since the agent has no such tool: {format_count(count, 'call')}."
    if count := restored.outputs_left_out:
        yield f"Left out to fit the context: the output of {format_count(count, 'old call')}."
    if count := restored.turns_left_out:
        yield f"Left out to fit the context: {format_count(count, 'old turn')}."
        yield "The handoff brief stands in for them."
    if not restored.directory:
        yield f"Its directory, {origin.cwd}, is gone, so run this where the work is now."
