"""The `code` command, with its subcommands `anchor`, `recall`, `expand` and `affected`."""

import click

from agent_memory.app.code import CodeActions
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, show_quotation, tell
from agent_memory.code import render, render_impact


@click.group()
def code() -> None:
    """Tie memories and tasks to code, and find them after it has moved.

    In each subcommand, REF names some code. It is a name (settle, Ledger.settle), PATH:NAME,
    PATH:LINE, a route ("GET /items/{id}"), a file, an anchor's id, or . for the repository.
    """


@code.command()
@click.argument("ref")
@click.option(
    "--attach",
    metavar="ID",
    multiple=True,
    help="Attach a memory (by its path or id) or a task (by its id). You can repeat this option.",
)
@click.option(
    "--detach",
    metavar="ID",
    multiple=True,
    help="Detach a memory (by its path or id) or a task (by its id). You can repeat this option.",
)
@click.option(
    "--same-as",
    metavar="ANCHOR",
    help="Point this existing anchor, whose code is ambiguous or gone, at REF.",
)
@options.json
def anchor(
    ref: str, attach: tuple[str, ...], detach: tuple[str, ...], same_as: str | None, json: bool
) -> None:
    """Attach memories and tasks to code, wherever it later moves.

    Attaching something again confirms that it still holds for the code as it is now.
    """
    report = _actions().anchor(ref, attach=attach, detach=detach, same_as=same_as)
    if json:
        show_json(render.anchor_json(report))
    else:
        show_quotation(render.anchor_text(report))


@code.command()
@click.argument("ref")
@options.json
def recall(ref: str, json: bool) -> None:
    """Show what is attached to some code, and who changed it."""
    report = _actions().recall(ref)
    if json:
        show_json(render.recall_json(report))
    else:
        show_quotation(render.recall_text(report))


@code.command()
@click.argument("ref")
@options.json
def expand(ref: str, json: bool) -> None:
    """Show a symbol's callers and callees.

    This command needs codegraph, and its index of the repository.
    """
    expansion = _actions().expand(ref)
    if json:
        show_json(render_impact.expansion_json(expansion))
    else:
        show(render_impact.expansion_text(expansion))


@code.command()
@click.argument("ref", required=False)
@options.json
def affected(ref: str | None, json: bool) -> None:
    """Show the code that a change reaches, and what is attached to it.

    REF may also be a task's id. Without REF, the change is everything that is not committed. This
    command needs codegraph, and its index of the repository.
    """
    impact = _actions().affected(ref)
    if json:
        show_json(render_impact.affected_json(impact))
    else:
        show_quotation(render_impact.affected_text(impact))


def _actions() -> CodeActions:
    store = options.current_store()
    return CodeActions(store, options.caller(store), notify=tell)
