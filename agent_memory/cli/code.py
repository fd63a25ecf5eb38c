"""`code`."""

import click

from agent_memory.cli import options
from agent_memory.cli.fresh import keep_fresh
from agent_memory.cli.terminal import show, show_json
from agent_memory.code import impact, knowledge, render, render_impact
from agent_memory.code.service import Anchors


@click.group()
def code() -> None:
    """Tie memories and tasks to code, and find them after it has moved.

    REF is a name (settle, Ledger.settle), PATH:NAME, PATH:LINE, a route ("GET /items/{id}"), a
    file, an anchor's id, or . for the repository.
    """


def _anchors() -> Anchors:
    store = options.current_store()
    keep_fresh(store)
    return Anchors(store, options.caller(store))


@code.command()
@click.argument("ref")
@click.option(
    "--attach", metavar="ID", multiple=True, help="A memory's path or id, or a task's id."
)
@click.option("--detach", metavar="ID", multiple=True, help="Likewise.")
@click.option("--same-as", metavar="ANCHOR", help="An ambiguous or gone anchor that this code is.")
@options.json
def anchor(
    ref: str, attach: tuple[str, ...], detach: tuple[str, ...], same_as: str | None, json: bool
) -> None:
    """Give some code an id that follows it, and attach knowledge.

    Attaching again says that the knowledge still holds for the code as it is now.
    """
    with _anchors() as anchors:
        found = knowledge.anchor(anchors, ref, attach, detach, same_as)
    show_json(render.anchor_json(found)) if json else show(render.anchor_text(found))


@code.command()
@click.argument("ref")
@options.json
def recall(ref: str, json: bool) -> None:
    """Show what is attached to some code, and the sessions that changed it."""
    with _anchors() as anchors:
        found = knowledge.recall(anchors, ref)
    show_json(render.recall_json(found)) if json else show(render.recall_text(found))


@code.command()
@click.argument("ref")
@options.json
def expand(ref: str, json: bool) -> None:
    """Show a symbol's callers and callees. It needs codegraph."""
    with _anchors() as anchors:
        found = impact.expand(anchors, ref)
    if json:
        show_json(render_impact.expansion_json(found))
    else:
        show(render_impact.expansion_text(found))


@code.command()
@click.argument("ref", required=False)
@options.json
def affected(ref: str | None, json: bool) -> None:
    """Show what a change reaches, and what is attached there. It needs codegraph.

    REF may also be a task's id. Without one, the change is all that is not committed.
    """
    with _anchors() as anchors:
        found = impact.affected(anchors, ref)
    if json:
        show_json(render_impact.affected_json(found))
    else:
        show(render_impact.affected_text(found))
