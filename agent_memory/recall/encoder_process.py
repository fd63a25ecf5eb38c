"""The process that runs one embedding model for all the MCP servers of a store.

It is `python -m agent_memory.recall.encoder_process MODEL_FOLDER`, and its standard input is a
listening socket. A request is JSON: a query, or a list of passages. The reply is the vector, or the
list of vectors. It keeps no text, and ends with its last client or when it has been idle.
"""

import ctypes
import json
import os
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from pipeline.embedding.encoder import OnnxEncoder

IDLE_SECONDS = 600


def serve(listener: socket.socket, encoder: OnnxEncoder, idle_seconds: float) -> None:
    """Answer requests until the last client has gone, or none has asked for `idle_seconds`."""
    clients: list[Connection] = []
    while ready := wait([listener, *clients], idle_seconds):
        if listener in ready:
            clients.append(Connection(listener.accept()[0].detach()))
        for client in [each for each in clients if each in ready]:
            try:
                client.send_bytes(_answer(encoder, client.recv_bytes()))
            except (EOFError, OSError):
                clients.remove(client)
                client.close()
        if not clients:
            return


def _answer(encoder: OnnxEncoder, request: bytes) -> bytes:
    asked = json.loads(request)
    is_query = isinstance(asked, str)
    vectors = encoder.encode_query(asked) if is_query else encoder.encode_passages(asked)
    return json.dumps(vectors.tolist()).encode()


def _release_freed_memory() -> None:
    """Have glibc give back what reading the tokenizer freed, which can be over 100 MB."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def main() -> None:
    """Load the model and serve it. If that fails, each client loads it and meets the error."""
    with socket.socket(fileno=0) as listener:
        try:
            encoder = OnnxEncoder(Path(sys.argv[1]))
            _release_freed_memory()
            serve(listener, encoder, IDLE_SECONDS)
        finally:
            # While we still listen, no client has put another socket at this path.
            with suppress(FileNotFoundError):
                os.unlink(listener.getsockname())


if __name__ == "__main__":
    main()
