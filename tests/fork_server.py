"""Runs the `agent-memory` command in a fork of a process that has already imported it.

Most of a short command's time goes on importing. A fork skips that and is still a process of its
own, with real pipes and a real exit status, so nothing that it changes can reach the next command
or the test. What a test has patched in its own process does not reach the command either.

`ForkServer` starts the server, which is `main`, and `fork_client.Fork` asks it to run a command.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.fork_client import NUMBER

# Python reads these once, as it starts, so a fork cannot be given others.
_STARTUP_VARIABLES = ("PYTHON", "LANG", "LC_")
# What the product imports only as a command runs.
_LATE_IMPORTS = (
    "ahocorasick_rs", "anyio._backends._asyncio", "difflib", "encodings.idna",
    "encodings.utf_8_sig", "markdown_it", "psutil", "rich.console", "rich.progress",
    "sinks.sqlite.index", "sinks.sqlite.tool_index", "sinks.sqlite.vectors", "tomllib",
    "tree_sitter", "yaml",
)  # fmt: skip


class ForkServer:
    """Starts the server on first use. Safe to share between threads."""

    def __init__(self):
        self._startup_variables = _startup_variables(os.environ)
        self._lock = threading.Lock()
        self._process = None
        self._socket = None

    def can_run(self, env):
        """Return whether a fork would behave as a new process with these variables would."""
        return (
            sys.platform == "linux"  # the system libraries of macOS are not safe to fork
            and _startup_variables(env) == self._startup_variables
        )

    def address(self):
        """Return the path of the server's socket."""
        with self._lock:
            if self._process is None:
                self._start()
        return str(self._socket)

    def _start(self):
        self._socket = Path(tempfile.mkdtemp(prefix="forks-"), "socket")
        # With no home and no other variables, nothing of one test is kept for the next.
        env = self._startup_variables | {"HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1"}
        with socket.create_server(str(self._socket), family=socket.AF_UNIX) as listener:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                cwd=Path(__file__).parent.parent,
                env=env,
                # A fork keeps these stream objects, so they must be set up for pipes.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        self._process.stdout.close()
        self._process.stderr.close()
        atexit.register(self._stop)

    def _stop(self):
        with self._process:
            self._process.kill()
        shutil.rmtree(self._socket.parent, ignore_errors=True)


def _startup_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_VARIABLES)}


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


def _fill_caches():
    """Run the migrations and build the redactor once, so that each fork finds the results."""
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        from agent_memory.store import migrations
        from pipeline.redaction import Redactor
        from sinks.sqlite import database

        Redactor().redact("hello")
        for name, steps in ("history", database.MIGRATIONS), ("knowledge", migrations.MIGRATIONS):
            database.connect(Path(folder, name), steps).close()
            database.connect_empty(steps).close()
    tempfile.tempdir = None  # or a fork would ignore its own TMPDIR


def _fork_for_each_request(listener):
    """Serve until the tests end. Only a fork returns, with its request and its streams."""
    channels = {}  # by process id

    def report_exits():
        for pid in list(channels):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with channels.pop(pid) as channel, suppress(OSError):
                    channel.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))

    # An exit wakes the loop through this pair, so that no handler runs in the middle of its work.
    exits, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ready, _, _ = select.select([sys.stdin, exits, listener], [], [])
        if sys.stdin in ready:  # it closes when the tests end, however they do
            os._exit(0)
        if exits in ready:
            exits.recv(1024)
            report_exits()
            continue
        channel, _ = listener.accept()
        header, streams, _, _ = socket.recv_fds(channel, NUMBER.size, maxfds=3)
        if not header:
            continue
        body = _receive(channel, NUMBER.unpack(header)[0])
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
            channel.sendall(NUMBER.pack(pid))


def _receive(connection, size):
    """Read exactly `size` bytes, even if a signal cuts a read short."""
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def _run_command(request, streams):
    """Give this fork what a new process would have started with, and run the command."""
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    sys.argv = request["command"]
    importlib.import_module("agent_memory.__main__").main()


def exit_status(code):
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
    _fill_caches()
    gc.freeze()  # or a collection in a fork would copy every page of the server
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        request, streams = _fork_for_each_request(listener)
    try:
        _run_command(request, streams)
        status = 0
    except SystemExit as error:
        status = exit_status(error.code)


if __name__ == "__main__":
    main()
