"""Embeds through a process that a store's MCP servers share, so that they load one model in all.

The first to need the process starts it. See `encoder_process` for the other end.
"""

import json
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from agent_memory import __version__
from agent_memory.runtime.locks import Lock
from pipeline.embedding.model import GRAPH
from sinks.quantization import Vectors

if TYPE_CHECKING:
    from pipeline.embedding.encoder import OnnxEncoder

REPLY_SECONDS = 30  # with the time to load the model, on a busy machine
_PROGRAM = "agent_memory.recall.encoder_process"


class EncoderClient:
    """Turns texts into unit vectors, for one thread at a time.

    If the shared process cannot be used, as in a sandbox, the model is loaded in this one.
    """

    def __init__(self, model: Path, sockets: Path) -> None:
        """`model` is the prepared model's folder, and `sockets` the folder for the socket."""
        self._model = model
        self._sockets = sockets
        self._connection: Connection | None = None
        self._own_encoder: OnnxEncoder | None = None

    def encode_query(self, text: str) -> Vectors:
        vector = self._ask(text)
        return self._load_here().encode_query(text) if vector is None else vector

    def encode_passages(self, texts: Sequence[str]) -> Vectors:
        """Return a matrix with one row for each text, in order."""
        vectors = self._ask(list(texts))
        return self._load_here().encode_passages(texts) if vectors is None else vectors

    def _ask(self, request: str | list[str]) -> Vectors | None:
        """Return the shared process's answer, or None if it gives none."""
        if self._own_encoder:
            return None
        for _ in range(2):  # the process may have ended since the last request
            with suppress(EOFError, OSError):
                self._connection = self._connection or self._connect()
                self._connection.send_bytes(json.dumps(request).encode())
                if not self._connection.poll(REPLY_SECONDS):
                    break
                return np.array(json.loads(self._connection.recv_bytes()), np.float32)
            self._connection = None
        self._connection = None
        return None

    def _connect(self) -> Connection:
        """Connect to the model's process, first starting it if there is none."""
        # A model that was prepared again, or a new release, gets a process of its own.
        identity = (str(self._model), (self._model / GRAPH).stat().st_mtime_ns, __version__)
        path = self._sockets / sha256(ascii(identity).encode()).hexdigest()[:8]
        self._sockets.mkdir(0o700, exist_ok=True)
        self._sockets.chmod(0o700)
        with Lock(self._sockets / "lock") as lock:
            lock.wait()
            try:
                return _connect_to(path)
            except (FileNotFoundError, ConnectionRefusedError):
                return self._start(path)

    def _start(self, path: Path) -> Connection:
        """Start the process, with our connection already waiting for it."""
        path.unlink(missing_ok=True)  # left by a process that was killed
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen()
            connection = _connect_to(path)
            process = subprocess.Popen(
                # With -I, neither the current folder nor PYTHONPATH can supply other code.
                [sys.executable, "-I", "-m", _PROGRAM, self._model.absolute()],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,  # it may go on serving others after our agent has ended
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return connection

    def _load_here(self) -> "OnnxEncoder":
        from pipeline.embedding.encoder import shared_encoder

        self._own_encoder = self._own_encoder or shared_encoder(self._model)
        return self._own_encoder


def _connect_to(path: Path) -> Connection:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        return Connection(client.detach())
