"""The drivers for both major versions of OpenCode."""

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import call


class OpenCode1(Driver):
    """Runs `opencode run` of V1."""

    runtime = "opencode"
    package = "opencode-ai@1.19.5"
    program = "opencode"
    settings = (".config/opencode/opencode.json", ".config/opencode/plugins/agent-memory.js")
    _options = ()

    def configure(self, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": {"mock": {"limit": {"context": 200_000, "output": 8000}}},
        }
        self.machine.write(self.settings[0], {"model": "mock/mock", "provider": {"mock": provider}})
        # Unless it seems installed, V1 spends 90 s on fetching this for any plugin.
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        for folder in (".config/opencode", self.machine.project / ".opencode"):
            path = self.machine.write(f"{folder}/package-lock.json", lock)
            path.with_name("node_modules").mkdir()
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}

    def start(self, prompt, options, session):
        resume = ["--session", session] if session else []
        return self.machine.run("opencode", "run", *self._options, *resume, *options, stdin=prompt)

    def delete(self, session, path):
        self.machine.run("opencode", "session", "delete", *self._options, session)

    def use(self, tool, **arguments):
        return [call(f"agent-memory_{tool}", **arguments)]

    def shell(self, command):
        return call("bash", command=command)

    def compact(self, session):
        self.ask("Fill the context.", session=session, context_tokens=900_000)


class OpenCode2(OpenCode1):
    """Runs `opencode run` of V2, in standalone mode."""

    package = "@opencode/cli@2.2.5"
    _options = ("--standalone",)

    def shell(self, command):
        return call("shell", command=command)
