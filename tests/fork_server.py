"""Runs the `agent-memory` command in a fork of a process that has already imported it.

Most of a short command's time goes on importing. A fork skips that and is still a process of its
own, with real pipes and a real exit status, so nothing that it changes can reach the next command
or the test. What a test has patched in its own process does not reach the command either.

`ForkServer` is the tests' end. Run as a script, this file is the server.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

# Python reads these once, as it starts, so a fork cannot be given others.
_STARTUP_VARIABLES = ("PYTHON", "LANG", "LC_")
# What the product imports only as a command runs.
_LATE_IMPORTS = (
    "ahocorasick_rs", "anyio._backends._asyncio", "difflib", "encodings.idna",
    "encodings.utf_8_sig", "markdown_it", "psutil", "rich.console", "rich.progress",
    "sinks.sqlite.index", "sinks.sqlite.tool_index", "sinks.sqlite.vectors", "tomllib",
    "tree_sitter", "yaml",
)  # fmt: skip
_NUMBER = struct.Struct("i")  # a request's length, a process id or an exit status


class Fork:
    """A running command, with those parts of `subprocess.Popen` that tests need."""

    def __init__(self, channel):
        self._channel = channel  # the server sends the process id, and later the exit status
        self.pid = self._receive_number()
        self.returncode = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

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
                raise subprocess.TimeoutExpired(self.pid, timeout) from None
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

    def _receive_number(self):
        data = self._channel.recv(_NUMBER.size)
        if not data:
            raise RuntimeError("The fork server has died.")
        return _NUMBER.unpack(data)[0]


class ForkServer:
    """Starts the server on first use, and runs commands in it. Safe to share between threads."""

    def __init__(self):
        self._startup_variables = _startup_variables(os.environ)
        self._lock = threading.Lock()
        self._process = None
        self._connection = None

    def can_run(self, env):
        """Return whether a fork would behave as a new process with these variables would."""
        return (
            sys.platform == "linux"  # the system libraries of macOS are not safe to fork
            and _startup_variables(env) == self._startup_variables
        )

    def start(self, command, *, streams, cwd, env):
        """Start a Python script with arguments. `streams` are its three standard descriptors."""
        request = {
            "command": command,
            "cwd": os.path.abspath(cwd),
            "env": {name: os.fspath(value) for name, value in env.items()},
            "umask": _current_umask(),
        }
        os.stat(request["cwd"])  # a missing folder is the test's error, and not the command's
        body = json.dumps(request).encode()
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if self._process is None:
                self._start()
            try:
                descriptors = [theirs.fileno(), *streams]
                socket.send_fds(self._connection, [_NUMBER.pack(len(body))], descriptors)
                self._connection.sendall(body)
            except BaseException:
                self.stop()  # or the next request would be read as the rest of this one
                raise
        return Fork(ours)

    def run(self, command, *, stdin, cwd, env):
        """Run a Python script with arguments, like `subprocess.run` with its output captured."""
        their_stdin, our_stdin = os.pipe()
        our_stdout, their_stdout = os.pipe()
        our_stderr, their_stderr = os.pipe()
        streams = [their_stdin, their_stdout, their_stderr]
        try:
            fork = self.start(command, streams=streams, cwd=cwd, env=env)
        finally:
            for descriptor in streams:
                os.close(descriptor)
        with ThreadPoolExecutor(3) as threads:
            written = threads.submit(_write, our_stdin, stdin)
            stdout = threads.submit(_read, our_stdout)
            stderr = threads.submit(_read, our_stderr)
            try:
                status = fork.wait()
            finally:
                fork.kill()
        written.result()
        return subprocess.CompletedProcess(command, status, stdout.result(), stderr.result())

    def stop(self):
        """Kill the server if it is running. The next command starts a new one."""
        if self._process is not None:
            self._connection.close()
            self._process.kill()
            self._process.wait()
            self._process = None

    def _start(self):
        self._connection, server_end = socket.socketpair()
        # With no home and no other variables, nothing of one test is kept for the next.
        env = self._startup_variables | {"HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1"}
        with server_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(server_end.fileno())],
                pass_fds=[server_end.fileno()],
                cwd="/",
                env=env,
                # A fork keeps these stream objects, so they must be set up for pipes.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        for stream in (self._process.stdin, self._process.stdout, self._process.stderr):
            stream.close()
        atexit.register(self.stop)


def _startup_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_VARIABLES)}


def _current_umask():
    """Read the umask without `os.umask`, which would change it under other threads."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1], 8) for line in status if line.startswith("Umask:"))


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w", encoding="utf-8") as pipe:
        pipe.write(text or "")


def _read(descriptor):
    with open(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def _import_the_product():
    """Import all of `agent_memory`. A module that fails is left to fail in the command."""
    with suppress(Exception):
        package = importlib.import_module("agent_memory")
        for module in pkgutil.walk_packages(package.__path__, "agent_memory.", lambda _: None):
            with suppress(Exception):
                importlib.import_module(module.name)
    for name in _LATE_IMPORTS:
        with suppress(Exception):
            importlib.import_module(name)


def _build_empty_databases():
    """Run the migrations once, so that each fork finds their result in the product's cache."""
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        from agent_memory.store import migrations
        from sinks.sqlite import database

        for name, steps in ("history", database.MIGRATIONS), ("knowledge", migrations.MIGRATIONS):
            database.connect(Path(folder, name), steps).close()
            database.connect_empty(steps).close()
    tempfile.tempdir = None  # or a fork would ignore its own TMPDIR


def _fork_for_each_request(connection):
    """Serve until the tests end. Only a fork returns, with its request and its streams."""
    channels = {}  # by process id

    def report_exits():
        for pid in list(channels):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with channels.pop(pid) as channel, suppress(OSError):
                    channel.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(status)))

    # An exit wakes the loop through this pair, so that no handler runs in the middle of its work.
    exits, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if exits in select.select([exits, connection], [], [])[0]:
            exits.recv(1024)
            report_exits()
            continue
        header, descriptors, _, _ = socket.recv_fds(connection, _NUMBER.size, maxfds=4)
        if not header:
            os._exit(0)
        body = _receive(connection, _NUMBER.unpack(header)[0])
        channel, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in (exits, wakeup, channel, *channels.values()):
                each.close()
            return json.loads(body), streams
        for descriptor in streams:
            os.close(descriptor)
        channels[pid] = channel
        with suppress(OSError):
            channel.sendall(_NUMBER.pack(pid))


def _receive(connection, size):
    """Read exactly `size` bytes, even if a signal cuts a read short."""
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def _run_command(request, streams):
    """Give this fork what a new process would have started with, and run the script."""
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    sys.argv = request["command"]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _exit_status(code):
    """Return the status that Python gives for `sys.exit(code)`, and print what it would print."""
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def main():
    """Import the product, fork for each request, and run the command in the fork."""
    status = 1

    # Registered first, so it runs last: after threads have ended and other handlers have run.
    @atexit.register
    def exit_without_unloading_modules():
        """Unloading them all would take longer than most commands do."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    gc.disable()
    _import_the_product()
    _build_empty_databases()
    gc.freeze()  # or a collection in a fork would copy every page of the server
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        request, streams = _fork_for_each_request(connection)
    try:
        _run_command(request, streams)
        status = 0
    except SystemExit as error:
        status = _exit_status(error.code)


if __name__ == "__main__":
    main()
