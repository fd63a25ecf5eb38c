"""Helps a watcher that may not read a project's folder, as on macOS, and says what to grant."""

import os
import sys

from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.store.privacy import configured_policy
from pipeline.text import storable


def record_project(directory: str) -> None:
    """Record a directory's repository, and those of the folders that the privacy rules name.

    A hook calls this, because it has the access of the terminal or editor that runs the agent.
    """
    home = Home()
    configured_policy(home, load_config(home.config)).directories.place(storable(directory))


def how_to_grant_access() -> str:
    """Return what the person has to do so that the service can read their projects' folders."""
    if sys.platform != "darwin":
        return "Let your user read it, or check that its drive is answering."
    return (
        "Allow access if macOS asks. Otherwise open System Settings > Privacy & Security > Full"
        f" Disk Access, and add {_python_program()}. Then run `agent-memory service uninstall`"
        " and `agent-memory service install`."
    )


def _python_program() -> str:
    """Return the program that macOS sees. A framework build of Python hands over to its app."""
    app = os.path.join(os.path.realpath(sys.base_prefix), "Resources/Python.app")
    return app if os.path.exists(app) else os.path.realpath(sys.executable)
