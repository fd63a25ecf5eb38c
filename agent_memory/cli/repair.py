"""`repair`."""

from dataclasses import asdict

import click

from agent_memory.app import repair as repairing
from agent_memory.app.repair import Repaired
from agent_memory.cli import options
from agent_memory.cli.signals import exiting_when_terminated
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.text import counted, one_line


@click.command()
@options.json
def repair(json: bool) -> None:
    """Build a sound store from a damaged one, and keep the original.

    It saves all that is readable, reads lost turns again from the agents' files that still exist,
    and says what it could not get back. It changes nothing in a sound store.
    """
    options.require_person_if_private("repair the store")
    home, done = Home(), []
    with exiting_when_terminated():
        for repaired in repairing.repair(home, load_config(home.config)):
            done.append(repaired)
            for warning in repaired.warnings:
                tell(warning)
            if not json:
                show(*map(one_line, _report(repaired)))
    if json:
        show_json({"repaired": list(map(_as_json, done))})
    elif not done:
        show("The store is sound. Nothing was changed.")


def _report(repaired: Repaired) -> list[str]:
    lines = [f"Repaired {repaired.path}, which was damaged: {repaired.problem}."]
    if repaired.read_again:
        lines.append(f"Read {counted(repaired.read_again, 'turn')} again from the agents' files.")
    lines += [loss.message for loss in repaired.lost] or ["Nothing was lost."]
    return [*lines, f"The original is {repaired.original}. Delete it when you no longer need it."]


def _as_json(repaired: Repaired) -> dict[str, object]:
    return asdict(repaired) | {"path": str(repaired.path), "original": str(repaired.original)}
