"""What several commands share."""

from typing import Annotated

from typer import Option

from agent_memory.config import Config, load_config
from agent_memory.home import Home

_FILTERS = "Filters"

Json = Annotated[bool, Option("--json", help="Print JSON.")]
NoEmbed = Annotated[bool, Option("--no-embed", help="Stop once keyword search is ready.")]
Project = Annotated[
    str | None,
    Option(help="A name, git remote or directory; . is this one.", rich_help_panel=_FILTERS),
]
Agent = Annotated[str | None, Option(help="As `status` names it.", rich_help_panel=_FILTERS)]
Branch = Annotated[str | None, Option(help="A git branch.", rich_help_panel=_FILTERS)]
Since = Annotated[
    str | None,
    Option(help="As in 2026-03-01, 2026-03, yesterday or 7d.", rich_help_panel=_FILTERS),
]
Until = Annotated[
    str | None, Option(help="Likewise. The day or month is included.", rich_help_panel=_FILTERS)
]


def settings() -> tuple[Home, Config]:
    home = Home()
    return home, load_config(home.config)
