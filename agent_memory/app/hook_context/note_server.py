"""Builds start notes for hooks, in the watcher. See `note_client` for the other end."""

import json
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
from anyio import to_thread

from agent_memory.app.hook_context.note_client import (
    ACCEPT_SECONDS,
    ACCEPTED,
    NOTE_SECONDS,
    socket_path,
    surroundings,
)
from agent_memory.core.home import Home
from agent_memory.runtime.shared_process import listen
from pipeline.folder_access import protected_folder, unreadable_folders


async def keep_serving_notes(home: Home) -> None:
    """Answer hooks until cancelled. Where no socket can be made, they build their own notes."""
    path = Path(socket_path(str(home.folder)))
    with suppress(OSError), ExitStack() as stack:
        stack.callback(path.unlink, missing_ok=True)
        listener = stack.enter_context(listen(path))
        listener.setblocking(False)
        while True:
            await anyio.wait_readable(listener)
            with suppress(BlockingIOError, ConnectionError):  # the hook has gone
                await to_thread.run_sync(_answer, listener.accept()[0], abandon_on_cancel=True)


def _answer(hook: socket.socket) -> None:
    """Send a hook its note. If none is sent, it builds its own, and meets any error itself."""
    with suppress(Exception), hook, hook.makefile("rb") as requests:
        hook.settimeout(ACCEPT_SECONDS)
        theirs, directory, own_session, max_bytes, takes_over = json.loads(requests.readline())
        # macOS may keep a service out of folders that the hook can read.
        if protected_folder(directory) or unreadable_folders() or theirs != surroundings(directory):
            return
        hook.sendall(ACCEPTED)  # this fails if it has stopped waiting, so no lease is taken late
        from agent_memory.app.hook_context.session_start import start_note

        note = start_note(directory, own_session, max_bytes, takes_over)
        if not unreadable_folders():
            hook.settimeout(NOTE_SECONDS)
            hook.sendall(json.dumps(note).encode() + b"\n")
