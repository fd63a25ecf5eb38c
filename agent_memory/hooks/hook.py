"""`agent-memory hook RUNTIME EVENT`: leave a note, see that someone will read it, and return."""

import json
import os
import select
import sys
import time

from agent_memory.hooks import locks, spool
from agent_memory.location import home_folder

MAX_PAYLOAD_BYTES = 16 << 20
PATIENCE_SECONDS = 1.0  # for an agent that never closes our stdin

# What we keep of a payload: the names that agents give it, and its greatest length.
_KEPT = {
    "session": (("session_id", "sessionId"), 200),
    "transcript": (("transcript_path", "transcriptPath"), 4096),
}


def hook(arguments: list[str]) -> None:
    """Raises nothing and prints nothing: to an agent, either can mean "block this"."""
    try:
        runtime, event = [*arguments, "", ""][:2]
        note: spool.Note = {"runtime": runtime[:50], "event": event[:50], **_payload_facts()}
        folder = home_folder()
        spool.leave(folder, note | {"at": time.time_ns() // 1_000_000})
        if not locks.is_held(os.path.join(folder, locks.WATCHER)):
            _start_pass(folder)
    except BaseException:  # the next sweep finds whatever this note would have
        return


def _payload_facts() -> spool.Note:
    try:
        payload = json.loads(_read_stdin())
    except OverflowError:
        return {"problem": f"its payload was over {MAX_PAYLOAD_BYTES >> 20} MB"}
    except (OSError, ValueError, RecursionError):
        return {"problem": "its payload was not JSON"}
    facts: spool.Note = {}
    for fact, (names, longest) in _KEPT.items():
        for value in map(payload.get, names) if isinstance(payload, dict) else ():
            if isinstance(value, str) and len(value) <= longest:
                facts[fact] = value
    return facts


def _read_stdin() -> bytes:
    """Reads past the limit without keeping it, since the agent's write would otherwise fail."""
    pieces, size = [], 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (left := deadline - time.monotonic()) > 0 and select.select([0], [], [], left)[0]:
        if not (piece := os.read(0, 1 << 20)):
            break
        if (size := size + len(piece)) <= MAX_PAYLOAD_BYTES:
            pieces.append(piece)
    if size > MAX_PAYLOAD_BYTES:
        raise OverflowError
    return b"".join(pieces)


def _start_pass(folder: str) -> None:
    """At most one: the child inherits the lock, as its stdin, and takes later notes too."""
    with locks.Lock(os.path.join(folder, locks.DETACHED)) as lock:
        if not lock.take() or os.fork():
            return
        try:
            os.setsid()  # agents kill a hook's process group when they exit
            os.dup2(lock.descriptor, 0)
            os.set_inheritable(0, True)
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 1)  # the agent waits for these two to close
            os.dup2(nowhere, 2)
            os.closerange(3, 1024)
            os.nice(5)
            os.execv(sys.executable, [sys.executable, "-I", "-m", "agent_memory.ingest.detached"])
        finally:
            os._exit(0)
