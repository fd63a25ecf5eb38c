"""`agent-memory hook RUNTIME EVENT`: replies to the agent, and triggers capture."""

import _thread
import json
import os
import sys
import time

from agent_memory.connect.agent import TIMEOUT_SECONDS
from agent_memory.core import store_files
from agent_memory.core.paths import home_folder
from agent_memory.hooks.event import Event
from agent_memory.runtime import hook_errors, locks, spool
from agent_memory.runtime.payload import read_payload

DEADLINE_SECONDS = TIMEOUT_SECONDS - 1.0


def hook(arguments: list[str]) -> None:
    """Handle one hook event.

    It never raises, and prints either a complete reply or nothing, because an agent can take
    anything else to mean "block this".
    """
    runtime, name = (word[:50] for word in [*arguments, "", ""][:2])
    folder = home_folder()
    probe_folder = os.environ.get(hook_errors.PROBE)
    state_folder = probe_folder or folder
    with _ErrorRecorder(state_folder, f"{runtime} {name}") as recording_errors:
        _thread.start_new_thread(_exit_at_deadline, (recording_errors,))
        payload = {}
        with recording_errors:
            payload = read_payload()
        event = Event(runtime, name, payload)
        with recording_errors:
            reply = event.reply(state_folder, is_probe=bool(probe_folder))
            if reply:
                os.write(1, json.dumps(reply).encode() + b"\n")
        with recording_errors:
            event.follow(state_folder)
        if probe_folder:
            spool.write_message(probe_folder, {"store": folder})
        elif event.triggers_capture:
            is_watched = locks.is_held(os.path.join(folder, store_files.WATCH_LOCK))
            if is_watched:
                with recording_errors:
                    event.supply_project(folder)
            spool.write_message(folder, event.spool_message() | {"at": time.time_ns() // 1_000_000})
            if not is_watched:
                _start_detached_pass(folder)


class _ErrorRecorder:
    """A context manager that records any error in its block for `doctor`, and suppresses it."""

    def __init__(self, folder: str, hook: str) -> None:
        self._folder = folder
        self._hook = hook

    def __enter__(self) -> "_ErrorRecorder":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        try:
            if error:
                hook_errors.record(self._folder, self._hook, (str(error) or repr(error))[:500])
        except OSError:  # `doctor` has its own check for a folder that cannot be written
            pass
        return True


def _exit_at_deadline(recording_errors: _ErrorRecorder) -> None:
    """Record a timeout and exit just before the agent would kill the hook without a trace."""
    time.sleep(DEADLINE_SECONDS)
    with recording_errors:
        raise TimeoutError(f"it gave up after {DEADLINE_SECONDS:g} s")
    os._exit(0)


def _start_detached_pass(folder: str) -> None:
    """Start a capture pass in the background, unless one is running.

    The child inherits the lock as its stdin, and also handles messages that are spooled later.
    """
    with locks.Lock(os.path.join(folder, store_files.DETACHED_PASS_LOCK)) as lock:
        if not lock.take():
            return
        # Agents kill a hook's process group when they exit, so wait until the child has left it.
        waiting, detached = os.pipe()
        if os.fork():  # the parent
            os.close(detached)
            os.read(waiting, 1)
            os.close(waiting)
            return
        try:
            os.setsid()
            os.close(detached)
            os.dup2(lock.descriptor, 0)
            os.set_inheritable(0, True)
            devnull = os.open(os.devnull, os.O_WRONLY)
            os.dup2(devnull, 1)  # the agent waits for these two to close
            os.dup2(devnull, 2)
            os.closerange(3, 1024)
            os.nice(5)
            os.execv(sys.executable, [sys.executable, "-I", "-m", "agent_memory.app.detached_pass"])
        finally:
            os._exit(0)
