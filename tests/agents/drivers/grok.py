"""The driver for Grok."""

import shutil

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import call

_CONFIG = """\
[models]
default = "mock"

[model.mock]
model = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"

[cli]
auto_update = false
"""


class Grok(Driver):
    """Runs `grok -p`."""

    runtime = "grok"
    package = "@xai-official/grok@1.0.41"
    program = "grok"
    settings = (".grok/config.toml", ".grok/hooks/agent-memory.json")
    allow_shell = ("--allow", "Bash")

    def configure(self, url):
        self.machine.write(self.settings[0], _CONFIG.format(url=url))
        return {"MOCK_KEY": KEY}

    def start(self, prompt, options, session):
        resume = ["--resume", session] if session else []
        return self.machine.run("grok", "--trust", "-p", prompt, *resume, *options)

    def delete(self, session, path):
        shutil.rmtree(path.parent)

    def use(self, tool, **arguments):
        return [
            call("search_tool", query=f"agent-memory {tool}"),
            call("use_tool", tool_name=f"agent-memory__{tool}", tool_input=arguments),
        ]

    def shell(self, command):
        return call("run_terminal_command", command=command, description="Run it")
