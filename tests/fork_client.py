"""Asks the fork server to run a command. `fork_server.py` says what that is for.

Programs that tests start use this too, so it imports nothing but a little of the standard library.
"""

import json
import os
import signal
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress

NUMBER = struct.Struct("i")  # a request's length, a process id or an exit status


class Fork:
    """A command that the server at `address` runs, with the parts of `Popen` that tests need.

    Each stream is a file descriptor, or `subprocess.PIPE`.
    """

    def __init__(
        self, address, command, *, stdin=0, stdout=1, stderr=2, cwd=".", env=None, encoding=None
    ):
        os.stat(cwd)  # a missing folder is the test's error, and not the command's
        self.args = command
        self.returncode = None
        self._encoding = encoding
        with ExitStack() as self._their_ends:
            self.stdin, stdin = self._pipe_if_asked(stdin, "w")
            self.stdout, stdout = self._pipe_if_asked(stdout, "r")
            self.stderr, stderr = self._pipe_if_asked(stderr, "r")
            request = _request(command, cwd, os.environ if env is None else env)
            self._channel = socket.socket(socket.AF_UNIX)
            self._channel.connect(address)
            socket.send_fds(self._channel, [NUMBER.pack(len(request))], [stdin, stdout, stderr])
            self._channel.sendall(request)
        self.pid = self._receive_number()  # the exit status follows

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdout, self.stderr, self.stdin)):
            with suppress(BrokenPipeError):
                pipe.close()
        self.wait()

    def communicate(self, input=None):
        """Write the input, read both outputs to their ends, and wait for the command to exit."""
        errors = []
        helpers = []
        if self.stdin and input:
            helpers.append(threading.Thread(target=self._write, args=[input], daemon=True))
        elif self.stdin:
            self.stdin.close()
        if self.stderr:
            helpers.append(
                threading.Thread(target=lambda: errors.append(self.stderr.read()), daemon=True)
            )
        for helper in helpers:
            helper.start()
        try:
            output = self.stdout and self.stdout.read()
            self.wait()
        finally:
            self.kill()
        for helper in helpers:
            helper.join()
        return output, self.stderr and errors[0]

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            self._channel.settimeout(timeout)
            try:
                self.returncode = self._receive_number()
            except (BlockingIOError, TimeoutError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._channel.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _pipe_if_asked(self, stream, mode):
        """Return our end of a stream, or None if it is no pipe, and the command's descriptor."""
        if stream != subprocess.PIPE:
            return None, stream
        read_end, write_end = os.pipe()
        ours, theirs = (read_end, write_end) if mode == "r" else (write_end, read_end)
        self._their_ends.callback(os.close, theirs)
        return open(ours, mode if self._encoding else f"{mode}b", encoding=self._encoding), theirs

    def _write(self, input):
        with suppress(BrokenPipeError), self.stdin:
            self.stdin.write(input)

    def _receive_number(self):
        data = self._channel.recv(NUMBER.size)
        if not data:
            raise RuntimeError("The fork server has died.")
        return NUMBER.unpack(data)[0]


def _request(command, cwd, env):
    request = {
        "command": command,
        "cwd": os.path.abspath(cwd),
        "env": {name: os.fspath(value) for name, value in env.items()},
        "umask": current_umask(),
    }
    return json.dumps(request).encode()


def current_umask():
    """Read the umask without `os.umask`, which would change it under other threads."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1], 8) for line in status if line.startswith("Umask:"))
