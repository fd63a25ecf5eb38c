"""The driver for Gemini CLI."""

import json

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import call


class GeminiCli(Driver):
    """Runs `gemini -p`."""

    runtime = "gemini-cli"
    package = "@google/gemini-cli@0.72.0"
    program = "gemini"
    settings = (".gemini/settings.json",)
    allow_shell = ("--yolo",)

    def configure(self, url):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.machine.write(self.settings[0], settings)
        self.machine.write(
            ".gemini/trustedFolders.json", {str(self.machine.project): "TRUST_FOLDER"}
        )
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}

    def start(self, prompt, options, session):
        resume = ["--resume", session] if session else []
        return self.machine.run("gemini", "-p", prompt, *resume, *options)

    def use(self, tool, **arguments):
        return [call(f"mcp_agent-memory_{tool}", **arguments)]

    def shell(self, command):
        return call("run_shell_command", command=command)

    def compact(self, session):
        """Add a long prompt, then lower the compression threshold for one more.

        Gemini keeps the latest turns, and gives up unless the summary saves something.
        """
        self.ask("Fill the context. " * 2000, session=session)
        path = self.machine.home / self.settings[0]
        usual = path.read_text()
        settings = json.loads(usual)
        settings["model"]["compressionThreshold"] = 0.00001
        self.machine.write(path, settings)
        self.ask("Make room.", session=session)
        self.machine.write(path, usual)
