"""The `agent-memory` command. It imports nothing until it knows what it is asked for."""

import gc
import os
import sys


def main() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:  # started in a directory that is gone, such as a removed worktree
        os.chdir("/")
    _ignore_python_path()
    os.umask(0o077)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use none, and they take time to start
    if sys.argv[1:2] == ["hook"] and sys.argv[2:3] not in (["init"], ["--help"]):
        gc.disable()  # an agent is waiting, and neither collecting nor a tidy exit does it any good
        from agent_memory.hooks.main import hook

        hook(sys.argv[2:])
        os._exit(0)
    else:
        from agent_memory.cli.main import run

        run()


def _ignore_python_path() -> None:
    """We start inside people's projects, which may have their own `pipeline` or `sources`."""
    ours = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    theirs = {os.path.abspath(entry) for entry in [*entries, ""]} - {ours}
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in theirs]


if __name__ == "__main__":
    main()
