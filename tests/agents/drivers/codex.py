"""The driver for Codex."""

import json
import subprocess

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import Reply

_CONFIG = """\
model_provider = "mock"

[model_providers.mock]
name = "Mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"

[projects."{project}"]
trust_level = "trusted"
"""


class Codex(Driver):
    """Runs `codex exec`."""

    runtime = "codex"
    package = "@openai/codex@0.177.3"
    program = "codex"
    settings = (".codex/config.toml", ".codex/hooks.json")
    plugin_residue = r"\[hooks\.state\..*"
    allow_shell = ("--sandbox", "danger-full-access")  # its sandbox cannot nest in ours

    def configure(self, url):
        self.machine.write(self.settings[0], _CONFIG.format(url=url, project=self.machine.project))
        return {"MOCK_KEY": KEY}

    def start(self, prompt, options, session):
        resume = ["resume", session] if session else []
        return self.machine.run("codex", "exec", *options, *resume, prompt)

    def use(self, tool, **arguments):
        return [_script_call(f"mcp__agent_memory__{tool}", **arguments)]

    def shell(self, command):
        return _script_call("exec_command", cmd=command)

    def compact(self, session):
        """Fill the context, so that Codex compacts it before the next prompt."""
        self.ask("Fill the context.", session=session, context_tokens=900_000)

    def install_plugin(self, marketplace):
        """Install our plugin with Codex's own commands, and trust its hooks."""
        self.machine.run("codex", "plugin", "marketplace", "add", marketplace)
        self.machine.run("codex", "plugin", "add", "agent-memory@agent-memory")
        self.do_manual_steps()

    def wait_longer_for_servers(self):
        """Have Codex wait for our MCP server even on a very busy machine."""
        self._write_config("mcp_optional_startup_grace_ms", 60_000)
        self._write_config("mcp_servers.agent-memory.startup_timeout_sec", 60)

    def do_manual_steps(self):
        """Trust every hook, with the requests that Codex's own review screen makes."""
        [listing] = self._request("hooks/list", cwds=[str(self.machine.project)])["data"]
        trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listing["hooks"]}
        self._write_config("hooks.state", trust)

    def _write_config(self, key, value):
        self._request("config/value/write", keyPath=key, value=value, mergeStrategy="upsert")

    def _request(self, method, **params):
        """Send one request to a new `codex app-server`, and return its result."""
        client = {"clientInfo": {"name": "tests", "version": "1"}}
        messages = [
            {"id": 1, "method": "initialize", "params": client},
            {"id": 2, "method": method, "params": params},
        ]
        with subprocess.Popen(
            ["codex", "app-server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.machine.project,
            env=self.machine.environment,
        ) as server:
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            reply = next(each for each in map(json.loads, server.stdout) if each.get("id") == 2)
            server.communicate()
        assert "result" in reply, reply
        return reply["result"]


def _script_call(tool, **arguments):
    """Return a reply that calls a tool from JavaScript, as Codex's models do."""
    return Reply(tool="exec", arguments=f"text(await tools.{tool}({json.dumps(arguments)}))")
