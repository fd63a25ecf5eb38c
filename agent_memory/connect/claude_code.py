"""Connects Claude Code."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    AFTER_COMMAND,
    BEFORE_TOOL,
    END,
    NAME,
    START,
    STOP,
    Agent,
    configured_folder,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import MemoryLocations, Wiring

_FETCH_TOOLS = "Bash|WebFetch|mcp__.*[Gg]it[Hh]ub.*"
_DISABLE_MEMORY = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"
_SLUG_CHARS = 200  # a longer slug is cut, and a hash is added
_HEAD_LINES = 20  # how far into a transcript to look for its directory
_LINE_BYTES = 1 << 20
_ATTENDED_ENTRYPOINTS = ("cli", "claude-vscode", "claude-desktop")


class ClaudeCode(Agent):
    """Claude Code, connected either through its settings files or as a plugin."""

    runtime = "claude-code"
    title = "Claude Code"
    programs = ("claude",)
    events = {
        "SessionStart": START,
        "PreToolUse": BEFORE_TOOL,
        "PostToolUseFailure": AFTER_COMMAND,
        "Stop": STOP,
        "SessionEnd": END,
    }
    session_variables = ("CLAUDE_CODE_SESSION_ID",)
    shell_variables = ("CLAUDECODE",)
    one_session_per_process = True
    shell = "Bash"
    editors = ("Edit", "MultiEdit", "NotebookEdit", "Write")
    plugin_folder = "plugins/claude-code"
    has_memory = True

    def folder(self) -> str:
        return configured_folder("CLAUDE_CONFIG_DIR", ".claude")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.claude" if project else self.folder()
        wiring.file(f"{folder}/settings.json", strict=True).add_grouped_hooks(
            tools=self.matcher(_FETCH_TOOLS)
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        parent = self.folder() if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.expanduser("~")
        wiring.file(f"{parent}/.claude.json", strict=True).add_server("mcpServers", type="stdio")
        self._allow(wiring, f"mcp__{NAME}")

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        folder = f"{marketplace}/{self.plugin_folder}"
        listed = {"name": NAME, "source": f"./{self.plugin_folder}"}
        listing = {"name": NAME, "owner": {"name": "Agent Memory"}, "plugins": [listed]}
        wiring.file(f"{marketplace}/.claude-plugin/marketplace.json").set_values(listing)
        wiring.file(f"{folder}/.claude-plugin/plugin.json").set_values(wiring.manifest)
        wiring.file(f"{folder}/hooks/hooks.json").add_grouped_hooks(
            tools=self.matcher(_FETCH_TOOLS)
        )
        wiring.file(f"{folder}/.mcp.json").add_server("mcpServers")

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        plugin = ["claude", "plugin"]
        wiring.add_command(
            [*plugin, "marketplace", "add", marketplace],
            undo=[*plugin, "marketplace", "remove", NAME],
        )
        wiring.add_command(
            [*plugin, "install", f"{NAME}@{NAME}"], undo=[*plugin, "uninstall", f"{NAME}@{NAME}"]
        )
        wiring.file(f"{self.folder()}/settings.json", strict=True).expect_key(
            "enabledPlugins", f"{NAME}@{NAME}"
        )
        self._allow(wiring, f"mcp__plugin_{NAME}_{NAME}__*")

    def wire_memory(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/settings.json", strict=True).turn_off("autoMemoryEnabled")

    def find_memory(self, locations: MemoryLocations) -> None:
        by_slug: dict[str, list[str]] = {}
        for directory in locations.directories:
            by_slug.setdefault(_slug(directory)[:_SLUG_CHARS], []).append(directory)
            local = locations.read_table(f"{directory}/.claude/settings.local.json")
            if moved := _custom_memory_folder(local):
                locations.add(moved, directories=[directory])
        if moved := _custom_memory_folder(locations.read_table(f"{self.folder()}/settings.json")):
            locations.add(moved, under=self.runtime)
        for folder in locations.folders_in(f"{self.folder()}/projects"):
            memory = f"{folder}/memory"
            if os.path.isdir(memory):
                slug = os.path.basename(folder)
                # Directories with one slug share one memory, unless a hash tells them apart.
                known = by_slug.get(slug[:_SLUG_CHARS], [])
                if len(slug) > _SLUG_CHARS and len(known) > 1:
                    known = list(_start_directories(folder))
                directories = known or list(_directories_with_slug("/", slug[1:]))
                locations.add(memory, directories=directories, label=slug[-48:])

    def recorded_directories(self) -> Iterator[str]:
        from glob import escape, glob

        for folder in glob(f"{escape(self.folder())}/projects/*"):
            yield from _start_directories(folder)

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterator[str]:
        if _is_false(os.environ.get(_DISABLE_MEMORY)):
            yield f"{_DISABLE_MEMORY} in the environment"
        user_settings = f"{self.folder()}/settings.json"
        if _is_false(wiring.read_table(user_settings, "env").get(_DISABLE_MEMORY)):
            yield f"`env.{_DISABLE_MEMORY}` in {user_settings}"
        for directory in directories:
            is_settled = False  # by the local file, which wins
            for path in (f"{directory}/.claude/settings{kind}.json" for kind in (".local", "")):
                enabled = wiring.read_table(path).get("autoMemoryEnabled")
                if enabled is True and not is_settled and path != user_settings:
                    yield f"`autoMemoryEnabled` in {path}"
                is_settled = enabled is not None
                if _is_false(wiring.read_table(path, "env").get(_DISABLE_MEMORY)):
                    yield f"`env.{_DISABLE_MEMORY}` in {path}"

    def is_attended(self, payload: Payload) -> bool:
        from agent_memory.runtime.processes import AgentProcess

        # A Claude Code that another one started may have inherited the variable.
        is_printing = not {"-p", "--print"}.isdisjoint(AgentProcess().words)
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT") in _ATTENDED_ENTRYPOINTS and not is_printing

    def _allow(self, wiring: Wiring, rule: str) -> None:
        wiring.file(f"{self.folder()}/settings.json", strict=True).allow_in_list(
            ("permissions", "allow"), rule
        )


def _slug(directory: str) -> str:
    """Return the name of the folder in which Claude Code keeps a directory's sessions."""

    def replace(char: str) -> str:
        if char.isascii() and char.isalnum():
            return char
        return "--" if char > "\uffff" else "-"  # JavaScript counts these as two characters

    return "".join(map(replace, directory))


def _start_directories(folder: str) -> set[str]:
    """Return the first directory that each transcript in a folder names."""
    import json
    from glob import escape, glob

    directories = set()
    for transcript in glob(f"{escape(folder)}/*.jsonl"):
        try:
            with open(transcript, "rb") as file:
                lines = (file.readline(_LINE_BYTES) for _ in range(_HEAD_LINES))
                directories.add(json.loads(next(line for line in lines if b'"cwd"' in line))["cwd"])
        except (OSError, ValueError, LookupError, TypeError, StopIteration):
            continue  # capture reports a damaged transcript
    return {each for each in directories if isinstance(each, str) and os.path.isabs(each)}


def _directories_with_slug(folder: str, slug: str) -> Iterator[str]:
    """Search the disk for directories with a slug, for a memory that outlived its transcripts."""
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        path = os.path.join(folder, name)
        start = _slug(name)
        if f"{slug}-".startswith(f"{start}-") and os.path.isdir(path):
            yield from (
                [path] if slug == start else _directories_with_slug(path, slug[len(start) + 1 :])
            )


def _custom_memory_folder(settings: Payload) -> str | None:
    folder = os.path.expanduser(str(settings.get("autoMemoryDirectory")))
    return folder if os.path.isabs(folder) else None


def _is_false(value: object) -> bool:
    return str(value).strip().lower() in ("0", "false", "no", "off")
