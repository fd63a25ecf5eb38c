"""The base class for running one agent's real CLI against the mock model."""

from pathlib import Path
from uuid import uuid4

from tests.agents.model import Exchange
from tests.agents.protocols import Reply

REPOSITORY = Path(__file__).parents[3]
CLIS = REPOSITORY / ".agent-clis"
KEY = "dummy-key"


class Driver:
    """Configures and runs one agent on a machine. A subclass fills in that agent's details."""

    runtime = ""
    package = ""  # on npm, with its version
    program = ""
    settings = ()  # the files under the home that `setup` changes
    plugin_residue = ""  # a pattern for what the agent writes there about a plugin, and keeps
    allow_shell = ()  # the options that let it run commands without asking

    def __init__(self, machine):
        self.machine = machine
        machine.put_on_path(self.installation() / "node_modules/.bin" / self.program)
        machine.environment |= self.configure(machine.model.url)

    @classmethod
    def installation(cls):
        """Return the folder in which npm installs this version of the agent."""
        return CLIS / cls.package.lstrip("@").replace("/", "-")

    def configure(self, url):
        """Write settings that point the agent at the model, and return the variables it needs."""
        raise NotImplementedError

    def start(self, prompt, options, session):
        """Run one prompt unattended, in a new session or the given one, and return the output."""
        raise NotImplementedError

    def use(self, tool, **arguments):
        """Return the replies with which a model calls one of our MCP tools."""
        raise NotImplementedError

    def shell(self, command):
        """Return the reply with which a model runs a shell command."""
        raise NotImplementedError

    def compact(self, session):
        """Make the agent compact the session's context."""
        self.start("/compact", (), session)

    def delete(self, session, path):
        """Delete a session that is kept at this path, as the agent's own clean-up would."""
        path.unlink()

    def do_manual_steps(self):
        """Do the manual steps that `setup` and `hook init` ask the user for."""

    def set_up(self, *options):
        """Connect the agent with `agent-memory setup`, including its manual steps."""
        self.machine.agent_memory("setup", "--yes", "--no-service", self.runtime, *options)
        self.do_manual_steps()

    def ask(self, prompt, *calls, options=(), session=None, **usage):
        """Run a prompt, to which the model makes these calls and answers. Return the exchange."""
        answer = f"Finished, as job {uuid4().int % 10**8}."
        exchange = Exchange(prompt, answer, [*calls, Reply(answer, **usage)])
        self.machine.model.exchange = exchange
        output = self.start(prompt, options, session)
        assert answer in output, f"{output}\n{exchange.requests and exchange.last_request[-2000:]}"
        return exchange

    def ask_to_run(self, command):
        """Have the model run a shell command, and return the exchange."""
        return self.ask("Run the command.", self.shell(command), options=self.allow_shell)
