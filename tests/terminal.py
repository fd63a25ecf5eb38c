"""Runs the command in a real terminal session, which a test types into and reads from."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time

from tests.support import COMMAND

UP, DOWN, ENTER, ESCAPE = "\x1b[A", "\x1b[B", "\r", "\x1b"
ROWS, COLUMNS = 24, 100

_CONTROL_SEQUENCE = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|[=>])|\r")
# Opening a terminal makes it the controlling one of a new session, which a pager needs for keys.
_IN_A_SESSION = 'exec "$@" <>"$0" >&0 2>&0'


class Terminal:
    """The command on a pseudo-terminal of its own. `shell` is a shell line to run in its place."""

    def __init__(self, *arguments, shell=None, **variables):
        self._ours, self._theirs = pty.openpty()
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        unset = ("COLUMNS", "LINES", "LESS", "PAGER", "NO_COLOR")
        environment = {name: value for name, value in os.environ.items() if name not in unset}
        environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        command = ["sh", "-c", shell] if shell else [COMMAND, *arguments]
        self.process = subprocess.Popen(
            ["sh", "-c", _IN_A_SESSION, os.ttyname(self._theirs), *command],
            env=environment | {"TERM": "xterm"} | variables,
            start_new_session=True,
        )
        self.raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        """All that has been printed, without control sequences."""
        return _CONTROL_SEQUENCE.sub("", self.raw.decode(errors="replace"))

    def type(self, keys):
        self._seen = len(self.text)
        os.write(self._ours, keys.encode())

    def expect(self, text):
        """Wait until a text is printed after the last keys. A redrawn screen skips its spaces."""
        wanted = "".join(text.split())
        self._read_until(lambda: wanted in "".join(self.text[self._seen :].split()))

    def finish(self):
        """Wait for the command to end, and return what it printed after the last keys."""
        self._read_until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.text[self._seen :]

    def _read_until(self, condition):
        deadline = time.monotonic() + 30  # to end a hang, and not to measure speed
        while not condition():
            assert time.monotonic() < deadline, self.text
            self._read(0.02)

    def _read(self, seconds):
        is_ready = bool(select.select([self._ours], [], [], seconds)[0])
        piece = os.read(self._ours, 65536) if is_ready else b""
        self.raw += piece
        return piece


def on_a_terminal(*arguments, **options):
    """Run a command that needs no keys on a terminal, and return the text that it printed."""
    with Terminal(*arguments, **options) as terminal:
        return terminal.finish()
