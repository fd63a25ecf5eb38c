"""A simulated user's machine, on which real agents run."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from tests.support import COMMAND, configure, contents, eventually, git

HANG_SECONDS = 180


class Machine:
    """A scratch home with a project in it, and an environment built from nothing."""

    def __init__(self, home, model):
        self.home = home
        self.model = model
        self.project = home / "shop"
        self.bin = home / "bin"
        temporary = home.parent / "tmp"
        temporary.mkdir()
        self.environment = {
            "HOME": str(home),
            "AGENT_MEMORY_HOME": str(Home().folder),
            "PATH": os.pathsep.join([str(self.bin), "/usr/bin", "/bin"]),
            "PWD": str(self.project),
            "TMPDIR": str(temporary),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
        }
        git("init", self.project)
        configure("[embedding]\nenabled = false\n")
        self.write(".profile", f'PATH={shlex.quote(str(self.bin))}:"$PATH"\n')  # for login shells
        self.put_on_path(shutil.which("node"))
        self.program = COMMAND

    def write(self, name, content):
        """Write text, or anything else as JSON, to a file under the home. Return its path."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def put_on_path(self, program):
        self.bin.mkdir(exist_ok=True)
        (self.bin / Path(program).name).symlink_to(program)

    def install_program_in(self, folder):
        """Copy `agent-memory` to a folder that is not on PATH, and use that copy from now on."""
        (self.home / folder).mkdir(parents=True)
        self.program = shutil.copy(COMMAND, self.home / folder)

    def run(self, *command, stdin=""):
        """Run a command in the project, assert that it succeeds, and return its output."""
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=self.project,
            env=self.environment,
            timeout=HANG_SECONDS,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def agent_memory(self, *arguments):
        """Run an `agent-memory` command, and return its output."""
        return self.run(self.program, *arguments)

    def wait_for_session(self, exchange):
        """Wait until the session with this exchange's answer is stored, and return it."""

        def find():
            sessions = contents().values() if Home().history.exists() else ()
            return next((s for s in sessions if exchange.answer in texts(s, "assistant")), None)

        return eventually(find, HANG_SECONDS / 3)

    def wait_for_ingest(self):
        """Wait for the end of any ingest pass that a hook started."""
        folder = Home().folder
        eventually(
            lambda: not locks.is_held(str(folder / store_files.DETACHED_PASS_LOCK)), HANG_SECONDS
        )


def texts(session, *kinds):
    """Return the text of the session's turns of these kinds, or of all its turns."""
    return [turn["text"] for turn in session["turns"] if turn["kind"] in kinds or not kinds]
