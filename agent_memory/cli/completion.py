"""The `completion` command, and the values that a shell is offered on Tab.

Every command loads this module, so it imports the store only when a shell asks.
"""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from agent_memory.store.context import StoreContext

Offer = tuple[str, str]  # a value, and a remark that zsh and fish show beside it
Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]

_SESSIONS_OFFERED = 20
_NEEDS_NO_QUOTES = r"\w[\w@%+=:,./-]*"  # bash puts a value on the command line as it is


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]), metavar="SHELL")
def completion(shell: str) -> None:
    """Print the script that completes commands, projects and agents on Tab.

    SHELL is bash, zsh or fish. Add its line to the shell's start-up file:

    \b
    eval "$(agent-memory completion bash)"   # ~/.bashrc
    eval "$(agent-memory completion zsh)"    # ~/.zshrc, after compinit
    agent-memory completion fish | source    # ~/.config/fish/config.fish
    """
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "agent-memory", "_AGENT_MEMORY_COMPLETE", f"{shell}_source")


def _completer(offers: Callable[["StoreContext"], Iterable[Offer]]) -> Completer:
    """Make a `click` completion callback from a function that reads its offers from the store."""

    def complete(_: click.Context, __: click.Parameter, typed: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from agent_memory.app.stores import open_store
        from agent_memory.cli.options import audience, load_settings
        from agent_memory.core.failures import EXPECTED_ERRORS
        from agent_memory.core.text import one_line

        try:
            with open_store(*load_settings(), audience()) as store:
                found = dict(offers(store))
        except EXPECTED_ERRORS:  # the command will say what is wrong, where it can be read
            return []
        return [
            CompletionItem(value, help=one_line(remark) or None)
            for value, remark in found.items()
            if value.startswith(typed) and re.fullmatch(_NEEDS_NO_QUOTES, value)
        ]

    return complete


@_completer
def projects(store: "StoreContext") -> Iterable[Offer]:
    """Offer the names of the captured projects."""
    from agent_memory.app.projects import list_projects

    return ((each.name, each.project) for each in list_projects(store))


@_completer
def agents(store: "StoreContext") -> Iterable[Offer]:
    """Offer the agents that have captured sessions."""
    from agent_memory.app.projects import list_projects

    return ((agent, "") for each in list_projects(store) for agent in each.agents)


@_completer
def branches(store: "StoreContext") -> Iterable[Offer]:
    """Offer the branches that sessions were on."""
    from agent_memory.app.projects import list_projects

    return ((branch, each.name) for each in list_projects(store) for branch in each.branches)


@_completer
def sessions(store: "StoreContext") -> Iterable[Offer]:
    """Offer `last` and the latest sessions. Bash splits at a colon, so an id has no agent."""
    from agent_memory.app.history import open_history
    from agent_memory.recall.latest import LAST
    from agent_memory.recall.service import Filters

    latest = open_history(store, local=True).recent(Filters(), _SESSIONS_OFFERED)
    ids = ((each.name.removeprefix(f"{each.session.agent}:"), each.title) for each in latest)
    return [(LAST, "The latest session here"), *ids]
