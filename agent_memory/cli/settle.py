"""The `settle` command."""

import click

from agent_memory.app import privacy_report
from agent_memory.app.person_only import require_person
from agent_memory.cli import options
from agent_memory.cli.ingest import capture
from agent_memory.cli.terminal import show, show_json
from agent_memory.core.text import format_count, one_line


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option(
    "--project",
    metavar="NAME",
    help="Name the remote or the folder of the project that the targets belong to.",
)
@click.option("--all", "every", is_flag=True, help="Settle every target that `status` lists.")
@options.json
def settle(targets: tuple[str, ...], project: str | None, every: bool, json: bool) -> None:
    """Say which project a session belongs to, when that is not known.

    Until then, the session is held back if an exclusion might cover it, and sealed if a seal might.
    `status` lists each TARGET: a directory, or the id of a session that has none. Without
    --project, each target becomes a project of its own. Your rules then apply to it as usual.
    """
    require_person("settle a session's project")
    if bool(targets) == every:
        raise click.UsageError("Give a target or --all. `agent-memory status` lists the targets.")
    store = options.current_store()
    chosen = privacy_report.unsettled_targets(store) if every else list(targets)
    settled = privacy_report.settle(store, chosen, project)
    turns = capture(store.home, store.config).turns
    if json:
        show_json({"settled": settled, "turns": turns})
    elif not settled:
        show("No session is waiting to be settled.")
    else:
        show(*(one_line(f"Settled {target}.") for target in settled))
        show(f"Stored {format_count(turns, 'new turn')}.")
