"""Claude Code."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    BEFORE_TOOL,
    END,
    NAME,
    START,
    STOP,
    Agent,
    folder_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agent_memory.connect.agent import Payload
    from agent_memory.setup.builtin_memory import Finds
    from agent_memory.setup.spec import Wiring

_FETCHERS = "Bash|WebFetch|mcp__.*[Gg]it[Hh]ub.*"
_NO_MEMORY = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"
_SLUG_CHARS = 200  # past which it is cut, and a hash is added
_HEAD_LINES, _LINE_BYTES = 20, 1 << 20
_ATTENDED = ("cli", "claude-vscode", "claude-desktop")


class ClaudeCode(Agent):
    runtime = "claude-code"
    title = "Claude Code"
    programs = ("claude",)
    events = {
        "SessionStart": START,
        "PreToolUse": BEFORE_TOOL,
        "Stop": STOP,
        "SessionEnd": END,
    }
    session_variables = ("CLAUDE_CODE_SESSION_ID",)
    shell_variables = ("CLAUDECODE",)
    one_session_a_process = True
    editors = ("Edit", "MultiEdit", "NotebookEdit", "Write")
    plugin_folder = "plugins/claude-code"
    has_memory = True

    def folder(self) -> str:
        return folder_at("CLAUDE_CONFIG_DIR", ".claude")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.claude" if project else self.folder()
        wiring.file(f"{folder}/settings.json", strict=True).grouped_hooks(
            tools=self.matcher(_FETCHERS)
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        beside = self.folder() if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.expanduser("~")
        wiring.file(f"{beside}/.claude.json", strict=True).server("mcpServers", type="stdio")
        self._allow(wiring, f"mcp__{NAME}")

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        folder = f"{marketplace}/{self.plugin_folder}"
        listed = {"name": NAME, "source": f"./{self.plugin_folder}"}
        listing = {"name": NAME, "owner": {"name": "Agent Memory"}, "plugins": [listed]}
        wiring.file(f"{marketplace}/.claude-plugin/marketplace.json").values(listing)
        wiring.file(f"{folder}/.claude-plugin/plugin.json").values(wiring.manifest)
        wiring.file(f"{folder}/hooks/hooks.json").grouped_hooks(tools=self.matcher(_FETCHERS))
        wiring.file(f"{folder}/.mcp.json").server("mcpServers")

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        plugin = ["claude", "plugin"]
        wiring.run(
            [*plugin, "marketplace", "add", marketplace],
            undo=[*plugin, "marketplace", "remove", NAME],
        )
        wiring.run(
            [*plugin, "install", f"{NAME}@{NAME}"], undo=[*plugin, "uninstall", f"{NAME}@{NAME}"]
        )
        wiring.file(f"{self.folder()}/settings.json", strict=True).gains(
            "enabledPlugins", f"{NAME}@{NAME}"
        )
        self._allow(wiring, f"mcp__plugin_{NAME}_{NAME}__*")

    def wire_memory(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/settings.json", strict=True).off("autoMemoryEnabled")

    def find_memory(self, finds: Finds) -> None:
        by_slug: dict[str, list[str]] = {}
        for directory in finds.directories:
            by_slug.setdefault(_slug(directory)[:_SLUG_CHARS], []).append(directory)
            local = finds.peek(f"{directory}/.claude/settings.local.json")
            if moved := _moved_memory(local):
                finds.add(moved, directories=[directory])
        if moved := _moved_memory(finds.peek(f"{self.folder()}/settings.json")):
            finds.add(moved, under=self.runtime)
        for folder in finds.folders_in(f"{self.folder()}/projects"):
            if os.path.isdir(memory := f"{folder}/memory"):
                slug = os.path.basename(folder)
                # Directories with one slug share one memory, unless a hash tells them apart.
                known = by_slug.get(slug[:_SLUG_CHARS], [])
                known = [*_started_in(folder)] if len(slug) > _SLUG_CHARS and known[1:] else known
                directories = known or [*_spelled("/", slug[1:])]
                finds.add(memory, directories=directories, label=slug[-48:])

    def recorded_directories(self) -> Iterator[str]:
        from glob import escape, glob

        for folder in glob(f"{escape(self.folder())}/projects/*"):
            yield from _started_in(folder)

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterator[str]:
        if _is_no(os.environ.get(_NO_MEMORY)):
            yield f"{_NO_MEMORY} in the environment"
        own = f"{self.folder()}/settings.json"
        if _is_no(wiring.peek(own, "env").get(_NO_MEMORY)):
            yield f"`env.{_NO_MEMORY}` in {own}"
        for directory in directories:
            is_settled = False  # by the local file, which wins
            for path in (f"{directory}/.claude/settings{kind}.json" for kind in (".local", "")):
                enabled = wiring.peek(path).get("autoMemoryEnabled")
                if enabled is True and not is_settled and path != own:
                    yield f"`autoMemoryEnabled` in {path}"
                is_settled = enabled is not None
                if _is_no(wiring.peek(path, "env").get(_NO_MEMORY)):
                    yield f"`env.{_NO_MEMORY}` in {path}"

    def is_attended(self, payload: Payload) -> bool:
        from agent_memory.runtime.processes import Host

        # One that another has started may inherit the variable.
        is_printing = not {"-p", "--print"}.isdisjoint(Host().words)
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT") in _ATTENDED and not is_printing

    def _allow(self, wiring: Wiring, rule: str) -> None:
        wiring.file(f"{self.folder()}/settings.json", strict=True).listed(
            ("permissions", "allow"), rule
        )


def _slug(directory: str) -> str:
    """JavaScript counts a character beyond U+FFFF as two."""
    return "".join(
        char if char.isascii() and char.isalnum() else "-" * (1 + (char > "\uffff"))
        for char in directory
    )


def _started_in(folder: str) -> set[str]:
    """The first directory that each transcript in a folder names."""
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


def _spelled(folder: str, slug: str) -> Iterator[str]:
    """The directories on disk that have a slug, for a memory that has outlived its transcripts."""
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        path, start = os.path.join(folder, name), _slug(name)
        if f"{slug}-".startswith(f"{start}-") and os.path.isdir(path):
            yield from [path] if slug == start else _spelled(path, slug[len(start) + 1 :])


def _moved_memory(settings: Payload) -> str | None:
    folder = os.path.expanduser(str(settings.get("autoMemoryDirectory")))
    return folder if os.path.isabs(folder) else None


def _is_no(value: object) -> bool:
    return str(value).strip().lower() in ("0", "false", "no", "off")
