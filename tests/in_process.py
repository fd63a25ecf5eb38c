"""Runs a short `agent-memory` command in the test's own process, which is quicker than a fork.

It goes through the real entry point, with the arguments, variables, folder and streams that a
process would have. All of those are put back afterwards.
"""

import asyncio
import gc
import io
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, chdir
from unittest import mock

from agent_memory.__main__ import main
from tests.fork_client import current_umask
from tests.fork_server import exit_status

# These end by themselves, become no other program, and need neither a pid nor descriptors.
COMMANDS = {
    "backup", "blame", "code", "config", "export", "forget", "handoff", "import", "ingest",
    "memory", "projects", "prune", "recap", "redact", "reindex", "repair", "replay", "search",
    "sessions", "settle", "setup", "status", "sync", "uninstall", "update", "work",
}  # fmt: skip


def can_run(command):
    """Return whether a command may run here now. A server or a task would notice if it did."""
    name = command[1] if len(command) > 1 else None
    threads = [thread for thread in threading.enumerate() if not thread.daemon]
    is_alone = threads == [threading.current_thread()] and not has_event_loop()
    return name in COMMANDS and "--watch" not in command and is_alone


def run(command, *, stdin="", cwd=None, env=os.environ):
    """Run a command, like `subprocess.run` with its output captured as text."""
    streams = {"stdin": _stream(stdin or ""), "stdout": _stream(""), "stderr": _stream("")}
    variables = {name: os.fspath(value) for name, value in env.items()}
    with ExitStack() as restore:
        restore.callback(time.tzset)
        restore.callback(os.umask, current_umask())
        for change in (
            chdir(cwd or "."),
            mock.patch.dict(os.environ, variables, clear=True),
            mock.patch.multiple(sys, argv=command, path=list(sys.path), **streams),
            mock.patch.object(tempfile, "tempdir", None),
            mock.patch.object(logging.root, "handlers", []),  # so that warnings go to stderr
            # The command would tune the whole interpreter for its own short life.
            mock.patch.multiple(gc, freeze=_do_nothing, set_threshold=_do_nothing),
            mock.patch.object(sys, "setswitchinterval", _do_nothing),
        ):
            restore.enter_context(change)
        time.tzset()
        try:
            main()
            status = 0
        except SystemExit as error:
            status = exit_status(error.code)
    return subprocess.CompletedProcess(
        command, status, _written(streams["stdout"]), _written(streams["stderr"])
    )


def has_event_loop():
    """Return whether this thread is running an event loop, as in an async test."""
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def _stream(text):
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", write_through=True)


def _written(stream):
    stream.seek(0)
    return stream.read()


def _do_nothing(*_):
    pass
