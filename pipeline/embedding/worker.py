"""The program that `child` runs: `python -m pipeline.embedding.worker prepare|encode FOLDER NAME`.

A request is a line of JSON on stdin, with the fields of `Request`. A reply is a `HEADER` and a body
on stdout: vectors in NumPy's file format, or the message of a failure. One reply comes unasked and
empty, to say that the model is ready.

The process lives until its parent kills it or dies. Heavy imports wait until that is arranged.
"""

import gc
import io
import json
import os
import signal
import struct
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple

from pipeline.embedding.model import ModelUnavailableError

HEADER = struct.Struct("!?Q")  # success, and the length of the body
NICENESS = 10
ENVIRONMENT = {
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # or transformers asks the hub to convert old weights
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


class Request(NamedTuple):
    """Texts to embed, and where."""

    texts: list[str]
    device: str
    may_fall_back: bool  # to the CPU, if the device fails


def main(job: str, folder: Path, name: str) -> None:
    """Run the `prepare` or `encode` job, and send any failure to the parent as a reply."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the parent to decide
    os.nice(NICENESS)
    os.umask(0o077)
    os.environ.update(ENVIRONMENT)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,)).start()
    try:
        if job == "prepare":
            _prepare(folder, name, replies)
        else:
            _encode(folder, name, requests, replies)
    except BaseException as error:  # a panic in a Rust extension is not an Exception
        if not isinstance(error, ModelUnavailableError):
            error = ModelUnavailableError.because(name, error)
        _reply(replies, str(error).encode(errors="replace"), success=False)


def _listen(requests: SimpleQueue[bytes]) -> None:
    """Queue requests from stdin, and exit when it closes, as it does however the parent ends."""
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)


def _prepare(folder: Path, name: str, replies: BinaryIO) -> None:
    from pipeline.embedding.hub import check_download, is_cached

    if not (os.path.isdir(os.path.expanduser(name)) or is_cached(name)):
        check_download(name)  # or each `ingest` with no network would wait for torch to load
    gc.disable()  # importing torch makes a million objects, which every collection would visit
    from pipeline.embedding.export import prepare

    gc.freeze()
    gc.enable()
    prepare(folder, name)
    _reply(replies, b"")


def _encode(folder: Path, name: str, requests: SimpleQueue[bytes], replies: BinaryIO) -> None:
    import numpy as np

    from pipeline.embedding import gpu
    from pipeline.embedding.encoder import OnnxEncoder

    on_cpu = OnnxEncoder(folder).encode_passages
    encoders: dict[str, gpu.Encode] = {"cpu": on_cpu}
    _reply(replies, b"")
    while True:
        texts, device, may_fall_back = Request(*json.loads(requests.get()))
        if device not in encoders:
            encoders[device] = gpu.on_device(name, device, on_cpu if may_fall_back else None)
        body = io.BytesIO()
        np.save(body, encoders[device](texts) if texts else on_cpu(texts))
        _reply(replies, body.getvalue())


def _reply(replies: BinaryIO, body: bytes, *, success: bool = True) -> None:
    replies.write(HEADER.pack(success, len(body)) + body)
    replies.flush()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
