"""`agent-memory hook RUNTIME EVENT`: answer the agent, leave a note for the ingester, return."""

import _thread
import json
import os
import sys
import time

from agent_memory.connect.agent import TIMEOUT_SECONDS
from agent_memory.core.paths import home_folder
from agent_memory.hooks.event import Event
from agent_memory.runtime import hook_errors, locks, spool
from agent_memory.runtime.payload import read_payload

DEADLINE_SECONDS = TIMEOUT_SECONDS - 1.0


def hook(arguments: list[str]) -> None:
    """Raises nothing, and prints only a whole reply: anything else can mean "block this"."""
    runtime, name = (word[:50] for word in [*arguments, "", ""][:2])
    folder, probe = home_folder(), os.environ.get(hook_errors.PROBE)
    with _FailingOpen(probe or folder, f"{runtime} {name}") as failing_open:
        _thread.start_new_thread(_give_up_in_time, (failing_open,))
        payload = {}
        with failing_open:
            payload = read_payload()
        event = Event(runtime, name, payload)
        with failing_open:
            event.agent.hold(name, payload)
            if reply := event.reply(probe or folder, bool(probe)):
                os.write(1, json.dumps(reply).encode() + b"\n")
        with failing_open:
            event.follow(probe or folder)
        if probe:
            spool.leave(probe, {"store": folder})
        elif event.prompts_capture:
            spool.leave(folder, event.facts() | {"at": time.time_ns() // 1_000_000})
            if not locks.is_held(os.path.join(folder, locks.WATCHER)):
                _start_pass(folder)


class _FailingOpen:
    """Records an error in its block, and carries on after it."""

    def __init__(self, folder: str, hook: str) -> None:
        self._folder = folder
        self._hook = hook

    def __enter__(self) -> "_FailingOpen":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        try:
            if error:
                hook_errors.record(self._folder, self._hook, (str(error) or repr(error))[:500])
        except OSError:  # `doctor` finds a folder that cannot be written for itself
            pass
        return True


def _give_up_in_time(failing_open: _FailingOpen) -> None:
    """The agent is about to kill us, which would leave no word for `doctor`."""
    time.sleep(DEADLINE_SECONDS)
    with failing_open:
        raise TimeoutError(f"it gave up after {DEADLINE_SECONDS:g} s")
    os._exit(0)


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
            os.execv(sys.executable, [sys.executable, "-I", "-m", "agent_memory.app.detached_pass"])
        finally:
            os._exit(0)
