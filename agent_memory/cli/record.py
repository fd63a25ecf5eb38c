"""The `record` command."""

import io
from pathlib import Path

import click

from agent_memory.app.record import Recording
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import format_count


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default="-")
@options.json
def record(file: Path, json: bool) -> None:
    """Store the turns of your own agent, as they arrive.

    FILE holds JSONL. The default is standard input. Sending a line twice stores it once. A bad line
    is named and left out, the others are kept, and the exit status is 1. A line looks like this:

    \b
    {"v": 1, "agent": "support-bot", "session": "123", "id": "1", "kind": "user", "text": "Hi"}
    """
    home, _ = options.load_settings()  # a wrong config is refused before any line is taken
    is_piped = file == Path("-")
    recording = Recording(home, "" if is_piped else str(file.absolute()))
    with io.FileIO(0, closefd=False) if is_piped else io.FileIO(file) as lines:
        if lines.isatty():
            tell("Reading lines of JSON until Ctrl-D. `agent-memory record --help` shows one.")
        recording.read(lines, "standard input" if is_piped else str(file), tell)
    outcome = recording.outcome
    excluded = len(recording.excluded)
    if json:
        show_json(vars(outcome) | {"excluded": excluded})
    else:
        turns = format_count(outcome.turns, "new turn")
        sessions = format_count(outcome.sessions, "session")
        left_out = f" config.toml excludes {format_count(excluded, 'session')}." if excluded else ""
        show(f"Stored {turns} from {sessions}.{left_out}")
    if outcome.problems:
        raise SystemExit(1)
