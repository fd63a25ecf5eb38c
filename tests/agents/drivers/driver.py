"""What it takes to run one agent's real CLI against the mock model."""

from pathlib import Path
from uuid import uuid4

from tests.agents.model import Turn
from tests.agents.protocols import Reply

REPOSITORY = Path(__file__).parents[3]
CLIS = REPOSITORY / ".agent-clis"
KEY = "dummy-key"


class Driver:
    runtime = ""
    package = ""  # on npm, with its version
    program = ""
    settings = ()  # the files under the home that `setup` has a hand in
    own_record = ""  # a pattern for what it writes there itself about a plugin, and keeps
    allow_shell = ()  # the options with which it runs commands unasked

    def __init__(self, machine):
        self.machine = machine
        machine.put_on_path(self.installation() / "node_modules/.bin" / self.program)
        machine.environment |= self.configure(machine.model.url)

    @classmethod
    def installation(cls):
        return CLIS / cls.package.lstrip("@").replace("/", "-")

    def configure(self, url):
        """Write the settings that lead it to the model, and return the variables that do."""
        raise NotImplementedError

    def start(self, prompt, options, session):
        """Run one turn unattended, in a new session or the one with this id."""
        raise NotImplementedError

    def use(self, tool, **arguments):
        """The calls that a model makes to use one of our tools."""
        raise NotImplementedError

    def shell(self, command):
        raise NotImplementedError

    def compact(self, session):
        self.start("/compact", (), session)

    def follow_the_steps_by_hand(self):
        """Those that `setup` and `hook init` name."""

    def set_up(self, *options):
        self.machine.agent_memory("setup", "--yes", "--no-service", self.runtime, *options)
        self.follow_the_steps_by_hand()

    def ask(self, prompt, *calls, options=(), session=None, **usage):
        answer = f"Finished, as job {uuid4().int % 10**8}."
        turn = self.machine.model.turn = Turn(prompt, answer, [*calls, Reply(answer, **usage)])
        output = self.start(prompt, options, session)
        assert answer in output, f"{output}\n{turn.requests and turn.heard[-2000:]}"
        return turn

    def ask_to_run(self, command):
        return self.ask("Run the command.", self.shell(command), options=self.allow_shell)
