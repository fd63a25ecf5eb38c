"""Connects Codex."""

from __future__ import annotations

import json

from agent_memory.connect.agent import (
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

_FETCH_TOOLS = "Bash|mcp__.*[Gg]it[Hh]ub.*"
_TIMEOUTS = {"SessionEnd": 3}  # the most that Codex allows
# Earlier versions set this, as their server was slow to start. The odd value marks it as ours.
_STARTUP_GRACE_KEY = ("mcp_optional_startup_grace_ms",)
_STARTUP_GRACE_MS = 6001
# A server gets only the variables that it asks for.
_STORE_VARIABLES = ["AGENT_MEMORY_HOME", "XDG_DATA_HOME"]
_CHOICE_VARIABLES = ["AGENT_MEMORY_AGENT_ID", "AGENT_MEMORY_PROFILE"]
_MAX_HEADER_BYTES = 1 << 20
_MEMORY_SETTINGS = (
    ("features", "memories"),
    ("memories", "use_memories"),
    ("memories", "generate_memories"),
)
_TRUST_STEP = (
    "Start `codex`, and trust the hooks when it asks (or under /hooks). Until then it skips them."
)


class Codex(Agent):
    """Codex, which skips a hook until the user has trusted it."""

    runtime = "codex"
    title = "Codex"
    programs = ("codex",)
    events = {
        "SessionStart": START,
        "PreToolUse": BEFORE_TOOL,
        "Stop": STOP,
        "SessionEnd": END,
    }
    session_variables = ("CODEX_THREAD_ID",)
    session_meta = "threadId"
    editors = ("apply_patch",)
    plugin_folder = "plugins/codex"
    has_memory = True

    def folder(self) -> str:
        return configured_folder("CODEX_HOME", ".codex")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        path = f"{project}/.codex/hooks.json" if project else f"{self.folder()}/hooks.json"
        wiring.file(path, strict=True, takes_bom=False).add_grouped_hooks(
            tools=self.matcher(_FETCH_TOOLS), timeouts=_TIMEOUTS
        )
        self._ask_for_trust(wiring, path)

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(self._config())
        config.add_server(
            "mcp_servers", default_tools_approval_mode="approve", env_vars=_CHOICE_VARIABLES
        )
        config.retire(_STARTUP_GRACE_KEY, _STARTUP_GRACE_MS)

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        folder = f"{marketplace}/{self.plugin_folder}"
        listed = {"name": NAME, "source": {"source": "local", "path": f"./{self.plugin_folder}"}}
        listing = {"name": NAME, "plugins": [listed]}
        wiring.file(f"{marketplace}/.agents/plugins/marketplace.json").set_values(listing)
        wiring.file(f"{folder}/.codex-plugin/plugin.json").set_values(wiring.manifest)
        wiring.file(f"{folder}/hooks/hooks.json").add_grouped_hooks(
            tools=self.matcher(_FETCH_TOOLS), timeouts=_TIMEOUTS
        )
        wiring.file(f"{folder}/.mcp.json").add_server(
            "mcpServers",
            default_tools_approval_mode="approve",
            env_vars=[*_STORE_VARIABLES, *_CHOICE_VARIABLES],
        )

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        plugin = ["codex", "plugin"]
        wiring.add_command(
            [*plugin, "marketplace", "add", marketplace],
            undo=[*plugin, "marketplace", "remove", NAME],
        )
        wiring.add_command(
            [*plugin, "add", f"{NAME}@{NAME}"], undo=[*plugin, "remove", f"{NAME}@{NAME}"]
        )
        config = wiring.file(self._config())
        config.expect_key("plugins", f"{NAME}@{NAME}")
        config.retire(_STARTUP_GRACE_KEY, _STARTUP_GRACE_MS)
        self._ask_for_trust(wiring, f"{NAME}@{NAME}")

    def wire_memory(self, wiring: Wiring) -> None:
        config = wiring.file(self._config())
        for keys in _MEMORY_SETTINGS:
            config.turn_off(*keys)

    def find_memory(self, locations: MemoryLocations) -> None:
        locations.add(
            f"{self.folder()}/memories",
            under=self.runtime,
            recaps=["rollout_summaries/*"],
            scaffolding=["extensions/*/instructions.md", "phase2_workspace_diff.md"],
            placeholders=["# Raw Memories", "No raw memories yet."],
        )

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterator[str]:
        from glob import escape, glob

        profiles = sorted(glob(f"{escape(self.folder())}/*.config.toml"))
        for path in [*profiles, *(f"{each}/.codex/config.toml" for each in directories)]:
            for table, key in _MEMORY_SETTINGS:
                if path != self._config() and wiring.read_table(path, table).get(key) is True:
                    yield f"`{table}.{key}` in {path}"

    def is_attended(self, payload: Payload) -> bool:
        from agent_memory.runtime.processes import AgentProcess

        try:
            with open(str(self.transcript(payload)), "rb") as file:
                source = json.loads(file.readline(_MAX_HEADER_BYTES))["payload"]["source"]
        except (OSError, ValueError, LookupError, TypeError):
            return False
        # A script may resume a session that a person began.
        return source in ("cli", "vscode") and {"exec", "e"}.isdisjoint(AgentProcess().words)

    def _ask_for_trust(self, wiring: Wiring, source: str) -> None:
        trusted = wiring.read_table(self._config(), "hooks", "state")
        wiring.add_manual_step(
            _TRUST_STEP, is_done=any(key.startswith(f"{source}:") for key in trusted)
        )

    def _config(self) -> str:
        return f"{self.folder()}/config.toml"
