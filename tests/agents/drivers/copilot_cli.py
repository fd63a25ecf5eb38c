"""The driver for GitHub Copilot CLI."""

import shutil

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import call


class CopilotCli(Driver):
    """Runs `copilot -p`."""

    runtime = "copilot-cli"
    package = "@github/copilot@1.0.102"
    program = "copilot"
    settings = (".copilot/mcp-config.json", ".copilot/hooks/agent-memory.json")
    allow_shell = ("--allow-tool=shell",)

    def configure(self, url):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_MODEL": "mock",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "XDG_CACHE_HOME": str(self.installation() / "cache"),  # it unpacks itself there
        }

    def start(self, prompt, options, session):
        resume = f"--resume={session}" if session else "--trust-folder"  # it refuses both at once
        return self.machine.run("copilot", "-p", prompt, resume, *options)

    def delete(self, session, path):
        shutil.rmtree(path.parent)

    def use(self, tool, **arguments):
        return [call(f"agent-memory-{tool}", **arguments)]

    def shell(self, command):
        return call("bash", command=command, description="Run it")
