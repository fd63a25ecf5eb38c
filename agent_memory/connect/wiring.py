"""The interfaces through which an agent's module describes its settings and its built-in memory.

An agent's module only declares what it needs. `setup` implements these protocols, and does the
reading and writing. Import this module only for type checking, since hooks load agents' modules.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

Keys = tuple[str | int, ...]  # the path to a value in a JSON or TOML document


class SettingsEntries(Protocol):
    """Collects the entries that we need in one JSON or TOML settings file."""

    def add_grouped_hooks(
        self,
        tools: str | None = None,
        timeouts: Mapping[str, int] = {},
        under: Keys = ("hooks",),
        matcher: str | None = None,
        name: str | None = None,
    ) -> None:
        """Add a hook for each event, each in a group of its own, as Claude Code lays them out.

        `tools` is the matcher for the BEFORE_TOOL event, and `matcher` is for events that are not
        about tools. `timeouts` overrides the default timeout by event, and `name` labels each hook.
        """

    def add_flat_hooks(
        self, handler: Callable[[str], dict[str, Any]], under: Keys = ("hooks",)
    ) -> None:
        """Add a hook for each event, with no groups. `handler` builds one from its command."""

    def add_server(self, table: str, launch: dict[str, Any] | None = None, **defaults: Any) -> None:
        """Register our MCP server in a table of servers.

        `launch` replaces the usual `command`, `args` and `env`, and is kept up to date. The user
        may change the `defaults`.
        """

    def allow_in_list(self, keys: Keys, rule: str) -> None:
        """Append a rule to an allow list."""

    def allow_in_table(self, table: str, pattern: str, verdict: str) -> None:
        """Add a rule to a table that maps patterns of tool names to verdicts."""

    def retire(self, keys: Keys, value: Any) -> None:
        """Remove a value that an earlier version set, unless the user set or changed it."""

    def turn_off(self, *keys: str) -> None:
        """Set a value to false, and remember what to restore."""

    def set_values(self, values: dict[str, Any]) -> None:
        """Set the top-level keys of a file that is all ours."""

    def expect_key(self, *keys: str) -> None:
        """Declare a key that the agent's own commands will add and remove."""


class Wiring(Protocol):
    """Collects the files, commands and manual steps that connect one agent."""

    caveats: list[str]  # shown before the user agrees

    @property
    def hook_commands(self) -> dict[str, str]:
        """The shell command of our hook, for each of the agent's events."""

    @property
    def server_command(self) -> list[str]:
        """The command that starts our MCP server."""

    @property
    def environment(self) -> dict[str, str]:
        """The variables that our MCP server needs."""

    @property
    def manifest(self) -> dict[str, str]:
        """Our plugin's name, version and description."""

    def file(
        self,
        path: str,
        *,
        blank: dict[str, Any] | None = None,
        strict: bool = False,
        takes_bom: bool = True,
    ) -> SettingsEntries:
        """Declare a settings file, and return the collector of its entries.

        `blank` is what the agent needs in a new file. `strict` means that it accepts no comment or
        trailing comma, and `takes_bom` that it accepts a byte order mark.
        """

    def add_script(self, path: str, template: str) -> None:
        """Declare a script that is all ours: the template, with our hook commands filled in."""

    def add_command(self, command: Sequence[str], undo: Sequence[str]) -> None:
        """Declare one of the agent's own commands to run, and the command that undoes it."""

    def add_manual_step(self, step: str, is_done: bool | None = None) -> None:
        """Declare something that the user must do. `is_done` is None if that cannot be told."""

    def read_table(self, path: str, *keys: str) -> dict[str, Any]:
        """Return a table from one of the agent's files, or an empty one if it cannot be read."""


class MemoryLocations(Protocol):
    """Collects the places where an agent keeps its built-in memory, so they can be imported."""

    @property
    def directories(self) -> Sequence[str]:
        """The directories that the agent is known to have worked in."""

    def add(
        self,
        path: str,
        *,
        under: str = "",
        directories: Sequence[str] | None = None,
        label: str = "",
        is_global: bool = False,
        recaps: Sequence[str] = (),
        scaffolding: Sequence[str] = (),
        placeholders: Sequence[str] = (),
    ) -> None:
        """Declare a Markdown file, or a folder of them. One that does not exist is skipped.

        under: the folder that the files get among our memories.
        directories: the directories that they are about. None means that they apply everywhere,
            and an empty list that their project is unknown.
        label: the name to use for an unknown project.
        is_global: whether they go in /memories/ even though they are about one project.
        recaps: patterns for files that only sum up sessions.
        scaffolding: patterns for files that hold nothing learned.
        placeholders: the lines of a file that has yet to be filled in.
        """

    def directories_named(self, name: str) -> list[str]:
        """Return the known directories whose folder or remote has a name, ignoring punctuation."""

    def folders_in(self, path: str) -> list[str]:
        """Return the sorted subfolders of a folder, which need not exist."""

    def read_table(self, path: str, *keys: str) -> dict[str, Any]:
        """Return a table from one of the agent's files, or an empty one if it cannot be read."""
