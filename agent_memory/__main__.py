"""The entry point of `agent-memory`. It runs a hook without importing the command line."""

import gc
import os
import sys


def main() -> None:
    """Prepare the process, then run either a hook or a command."""
    try:
        os.getcwd()
    except FileNotFoundError:  # started in a directory that is gone, such as a removed worktree
        os.chdir("/")
    _ignore_python_path()
    environment = os.environ.copy()
    umask = os.umask(0o077)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads are unused and slow to start
    if sys.argv[1:2] == ["hook"] and sys.argv[2:3] not in (["init"], ["--help"]):
        gc.disable()  # an agent is waiting, so skip garbage collection and the usual shutdown
        from agent_memory.hooks.main import hook

        hook(sys.argv[2:])
        os._exit(0)
    else:
        from agent_memory.cli.main import Inherited, run

        run(Inherited(umask, environment))


def _ignore_python_path() -> None:
    """Remove PYTHONPATH and the working directory from the import path.

    Agents start us inside people's projects, which may have their own `pipeline` or `sources`.
    """
    install_root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    foreign = {os.path.abspath(entry) for entry in [*entries, ""]} - {install_root}
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in foreign]


if __name__ == "__main__":
    main()
