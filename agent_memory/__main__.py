"""The `agent-memory` command. It imports nothing until it knows what it is asked for."""

import os
import sys


def main() -> None:
    _ignore_python_path()
    os.umask(0o077)

    from agent_memory.cli.app import run

    run()


def _ignore_python_path() -> None:
    """We start inside people's projects, which may have their own `pipeline` or `sources`."""
    ours = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    theirs = {os.path.abspath(entry) for entry in [*entries, ""]} - {ours}
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in theirs]


if __name__ == "__main__":
    main()
