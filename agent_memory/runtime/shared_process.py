"""Starts and reaches a process that all the MCP servers of a store share, to save memory.

The first server to need such a process starts it, with a listening socket as its standard input.
The socket is in a folder that only the owner can open. Both ends run the same Python, so a message
is any value that `marshal` takes, after its length.
"""

import marshal
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from agent_memory import __version__
from agent_memory.runtime.locks import Lock

LENGTH_BYTES = 4
PATIENCE_SECONDS = 30  # for the other end to read or to reply, on a busy machine
LOCK_SECONDS = 3.0  # for another server to start a process. It may have been suspended meanwhile
_POLL_SECONDS = 0.01


def pack(message: Any) -> bytes:
    """Return a message as it is sent."""
    data = marshal.dumps(message)
    return len(data).to_bytes(LENGTH_BYTES) + data


class Connection:
    """One end of a connection. Any thread may send on it, and one may receive.

    It raises EOFError if the other end has closed, and OSError if that end does not respond.
    """

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._socket.settimeout(PATIENCE_SECONDS)
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._socket.sendall(pack(message))

    def receive(self) -> Any:
        return marshal.loads(self._read(int.from_bytes(self._read(LENGTH_BYTES))))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def retire_process(self) -> None:
        """Have later clients start another process, since this one does not respond."""
        with suppress(OSError):
            os.unlink(self._socket.getpeername())

    def _read(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            if not (received := self._socket.recv(count - len(data))):
                raise EOFError
            data += received
        return data


def connect(sockets: Path, module: str, *arguments: str, variant: object = None) -> Connection:
    """Connect to the process that runs a module with these arguments, and start it if need be.

    This does not wait for the process to load. Each `variant`, release and Python has a process of
    its own. Raises OSError if no socket can be made in `sockets`, as in a sandbox.
    """
    # With -I, neither the current folder nor PYTHONPATH can supply other code.
    command = [sys.executable, "-I", "-m", module, *arguments]
    path = sockets / sha256(ascii((command, variant, __version__)).encode()).hexdigest()[:8]
    sockets.mkdir(0o700, exist_ok=True)
    with Lock(sockets / "lock") as lock:
        deadline = time.monotonic() + LOCK_SECONDS
        while not lock.take():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL_SECONDS)
        try:
            return _connect_to(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return _start(command, path)


@contextmanager
def listen(path: Path) -> Iterator[socket.socket]:
    """Listen at a path that only the owner can reach. The caller must hold a lock that owns it."""
    path.parent.mkdir(0o700, exist_ok=True)
    path.parent.chmod(0o700)
    path.unlink(missing_ok=True)  # left by a process that was killed
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen()
        yield listener


def _start(command: list[str], path: Path) -> Connection:
    """Start a process, with our connection already waiting for it."""
    with listen(path) as listener:
        connection = _connect_to(path)
        process = subprocess.Popen(
            command,
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,  # it may go on serving others after our agent has ended
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return connection


def _connect_to(path: Path) -> Connection:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(PATIENCE_SECONDS)
        client.connect(str(path))
        return Connection(client.dup())


class Listener:
    """A shared process's socket. Create it once the process has imported its code."""

    def __init__(self, listening: socket.socket) -> None:
        self._socket = listening
        self._path = listening.getsockname()
        self._own_file = _file_states([self._path])
        files = (vars(module).get("__file__") for module in list(sys.modules.values()))
        self._code = _file_states(filter(None, files))

    def accept(self) -> socket.socket | None:
        """Return the next client's socket, or None if this process's code was replaced on disk.

        The caller must then close the listener, which makes that client start a new process.
        """
        return self._socket.accept()[0] if self._code == _file_states(self._code) else None

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        # If ours was retired, or deleted with the store, another's socket may be at the path.
        if self._own_file == _file_states([self._path]):
            with suppress(OSError):
                os.unlink(self._path)
        self._socket.close()


def _file_states(files: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Return the inode and the time of each of these files that exists."""
    states = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)
            states[file] = (status.st_ino, status.st_mtime_ns)
    return states
