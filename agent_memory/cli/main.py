"""The root of the command line: the list of commands, and how their failures are shown."""

import gc
import signal
import sys
from importlib import import_module
from typing import NamedTuple

import click

from agent_memory import __version__
from agent_memory.app.startup import finish_interrupted_removals
from agent_memory.core.home import Home

# Each command, under its heading in the help, with its module and function in this package.
SECTIONS = {
    "Connect": {
        "setup": "setup.setup",
        "doctor": "doctor.doctor",
        "config": "config.config",
        "completion": "completion.completion",
        "update": "setup.update",
        "uninstall": "setup.uninstall",
    },
    "Find and read": {
        "search": "search.search",
        "replay": "replay.replay",
        "recap": "recap.recap",
        "sessions": "search.sessions",
        "projects": "projects.projects",
        "blame": "blame.blame",
        "code": "code.code",
        "mcp": "agents.mcp",
        "serve": "serve.serve",
    },
    "Remember": {
        "memory": "memory.memory",
        "sync": "sync.sync",
    },
    "Continue work": {
        "work": "work.work",
        "handoff": "handoff.handoff",
        "resume": "handoff.resume",
        "restore": "restore.restore",
    },
    "Share": {
        "team": "team.team",
    },
    "Capture": {
        "welcome": "welcome.welcome",
        "ingest": "ingest.ingest",
        "status": "status.status",
        "service": "service.service",
        "hook": "agents.hook",
        "record": "record.record",
    },
    "Remove": {
        "forget": "forget.forget",
        "redact": "redact.redact",
        "settle": "settle.settle",
        "prune": "redact.prune",
    },
    "Back up and repair": {
        "backup": "backup.backup",
        "export": "backup.export",
        "import": "backup.import_",
        "reindex": "backup.reindex",
        "repair": "repair.repair",
    },
}
_LOCATIONS = {name: location for section in SECTIONS.values() for name, location in section.items()}


class Inherited(NamedTuple):
    """What this process started with and then changed. A program that replaces it gets these."""

    umask: int
    environment: dict[str, str]


class _LazyCommands(click.Group):
    """A group that imports only the command being run, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_LOCATIONS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _LOCATIONS:
            if ctx.resilient_parsing:  # a shell is asking what to offer on Tab
                return None
            from difflib import get_close_matches

            suggestion = "".join(
                f" Did you mean {name}?" for name in get_close_matches(cmd_name, _LOCATIONS, 1)
            )
            ctx.fail(f"No such command {cmd_name!r}.{suggestion}")
        return _load(cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_asking_for_help = args[:1] == ["help"] and not ctx.resilient_parsing
        return super().parse_args(ctx, [*args[1:], "--help"] if is_asking_for_help else args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)  # the status that shells expect, with no message

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                rows = [(f"{name:10}", _load(name).get_short_help_str(100)) for name in names]
                formatter.write_dl(rows)


def _load(name: str) -> click.Command:
    module, _, attribute = _LOCATIONS[name].partition(".")
    command: click.Command = getattr(import_module(f"agent_memory.cli.{module}"), attribute)
    return command


@click.group(
    cls=_LazyCommands,
    context_settings={
        "max_content_width": 100,
        "show_default": True,
        "help_option_names": ["-h", "--help"],
    },
    epilog="Start with `agent-memory setup`. The store and config.toml are in"
    " $AGENT_MEMORY_HOME if that is set, and otherwise in your data directory.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def app(context: click.Context) -> None:
    """Keep one searchable, replayable history of all your coding agents."""
    # `forget` does this itself and reports it, and `mcp` does it once the agent has its tools.
    if context.invoked_subcommand not in ("forget", "mcp"):
        finish_interrupted_removals(Home())


def run(inherited: Inherited) -> None:
    """Run the command that `sys.argv` names."""
    # A backfill makes millions of short-lived objects and hardly a cycle; so does importing.
    gc.set_threshold(50_000)
    # By default the parser would keep the GIL for 5 ms at each of a commit's steps.
    sys.setswitchinterval(0.001)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="agent-memory", obj=inherited)
    except Exception as error:
        _exit_with_error(error)
    finally:
        gc.freeze()  # spares the interpreter a last collection of everything


def _exit_with_error(error: Exception) -> None:
    """Print an expected error and exit with status 1. Any other is a bug, and is raised again."""
    # These load SQLite, which a command that succeeds may never need.
    from agent_memory.app.damage import reporting_damage
    from agent_memory.cli.terminal import show_json, tell
    from agent_memory.core.failures import EXPECTED_ERRORS, error_json, error_message

    try:
        with reporting_damage(Home()):
            raise error
    except EXPECTED_ERRORS as expected:
        tell(f"agent-memory: {error_message(expected, Home())}")
        if "--json" in sys.argv:
            show_json(error_json(expected, Home()))
        sys.exit(1)
