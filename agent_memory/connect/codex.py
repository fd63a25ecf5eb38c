"""Codex."""

from __future__ import annotations

import json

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

_FETCHERS = "Bash|mcp__.*[Gg]it[Hh]ub.*"
_TIMEOUTS = {"SessionEnd": 3}  # the most that Codex allows
# After 1 s it would ask the model without our tools. The odd figure tells ours from the person's.
_GRACE = (("mcp_optional_startup_grace_ms",), 6001)
# A server gets only the variables that it asks for.
_STORE_VARIABLES = ["AGENT_MEMORY_HOME", "XDG_DATA_HOME"]
_CHOICE_VARIABLES = ["AGENT_MEMORY_AGENT_ID", "AGENT_MEMORY_PROFILE"]
_LONGEST_HEADER = 1 << 20
_MEMORY_SETTINGS = (
    ("features", "memories"),
    ("memories", "use_memories"),
    ("memories", "generate_memories"),
)
_TRUST = (
    "Start `codex`, and trust the hooks when it asks (or under /hooks). Until then it skips them."
)


class Codex(Agent):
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
        return folder_at("CODEX_HOME", ".codex")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        path = f"{project}/.codex/hooks.json" if project else f"{self.folder()}/hooks.json"
        wiring.file(path, strict=True, takes_bom=False).grouped_hooks(
            tools=self.matcher(_FETCHERS), timeouts=_TIMEOUTS
        )
        self._ask_for_trust(wiring, path)

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(self._config())
        config.server(
            "mcp_servers", default_tools_approval_mode="approve", env_vars=_CHOICE_VARIABLES
        )
        config.default(*_GRACE)

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        folder = f"{marketplace}/{self.plugin_folder}"
        listed = {"name": NAME, "source": {"source": "local", "path": f"./{self.plugin_folder}"}}
        listing = {"name": NAME, "plugins": [listed]}
        wiring.file(f"{marketplace}/.agents/plugins/marketplace.json").values(listing)
        wiring.file(f"{folder}/.codex-plugin/plugin.json").values(wiring.manifest)
        wiring.file(f"{folder}/hooks/hooks.json").grouped_hooks(
            tools=self.matcher(_FETCHERS), timeouts=_TIMEOUTS
        )
        wiring.file(f"{folder}/.mcp.json").server(
            "mcpServers",
            default_tools_approval_mode="approve",
            env_vars=[*_STORE_VARIABLES, *_CHOICE_VARIABLES],
        )

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        plugin = ["codex", "plugin"]
        wiring.run(
            [*plugin, "marketplace", "add", marketplace],
            undo=[*plugin, "marketplace", "remove", NAME],
        )
        wiring.run([*plugin, "add", f"{NAME}@{NAME}"], undo=[*plugin, "remove", f"{NAME}@{NAME}"])
        config = wiring.file(self._config())
        config.gains("plugins", f"{NAME}@{NAME}")
        config.default(*_GRACE)
        self._ask_for_trust(wiring, f"{NAME}@{NAME}")

    def wire_memory(self, wiring: Wiring) -> None:
        config = wiring.file(self._config())
        for keys in _MEMORY_SETTINGS:
            config.off(*keys)

    def find_memory(self, finds: Finds) -> None:
        finds.add(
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
                if path != self._config() and wiring.peek(path, table).get(key) is True:
                    yield f"`{table}.{key}` in {path}"

    def is_attended(self, payload: Payload) -> bool:
        from agent_memory.runtime.processes import Host

        try:
            with open(str(self.transcript(payload)), "rb") as file:
                source = json.loads(file.readline(_LONGEST_HEADER))["payload"]["source"]
        except (OSError, ValueError, LookupError, TypeError):
            return False
        # A script may resume a session that a person began.
        return source in ("cli", "vscode") and {"exec", "e"}.isdisjoint(Host().words)

    def _ask_for_trust(self, wiring: Wiring, source: str) -> None:
        trusted = wiring.peek(self._config(), "hooks", "state")
        wiring.by_hand(_TRUST, is_done=any(key.startswith(f"{source}:") for key in trusted))

    def _config(self) -> str:
        return f"{self.folder()}/config.toml"
