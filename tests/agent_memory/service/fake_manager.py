"""A stand-in for `launchctl` and `systemctl`, which test_service.py installs under either name.

It holds no tests. Like the real programs, it knows a definition only as of the last `bootstrap` or
`daemon-reload`, and really starts its command, with no environment but the saved one. If a test
saves the address of a `fork_server`, the command is started there.

A test starts it many times, so it imports late all that it can: `json` or `pathlib` alone would
double its time.
"""

import marshal
import os
import sys
import time

UNIT = "agent-memory.service"


class FakeManager:
    """The manager's state, which is kept in a file between calls.

    A test can plan failures by saving `failures`: a list of (status, message) for each verb.
    """

    def __init__(self, folder):
        self.file = os.path.join(folder, "state")
        self.state = marshal.loads(read(self.file)) if os.path.exists(self.file) else {"calls": []}

    def save(self, **changes):
        self.state |= changes
        with open(self.file, "wb") as file:
            marshal.dump(self.state, file)

    def pid(self):
        pid = self.state.get("pid")
        return pid if pid and is_running(pid) else 0

    def start(self):
        import subprocess

        from tests.fork_client import Fork

        command, environment, errors = self.state["loaded"]
        with open(os.devnull, "r+b") as nothing, open(errors, "ab") as log:
            options = {"env": environment, "cwd": "/", "stderr": log.fileno()}
            options |= {"stdin": nothing.fileno(), "stdout": nothing.fileno()}
            if address := self.state.get("fork_server"):
                started = Fork(address, command[command.index("agent_memory") :], **options)
            else:
                started = subprocess.Popen(command, **options)
        self.save(pid=started.pid)

    def stop(self):
        if pid := self.pid():
            import signal

            os.kill(pid, signal.SIGTERM)
            while self.pid():
                time.sleep(0.01)

    def launchctl(self, verb, target, *more):
        assert target.startswith(f"gui/{os.getuid()}")
        loaded = self.state.get("loaded")
        if verb == "print" and target.count("/") == 1:
            print(f"{target} = {{\n\ttype = login\n}}")
        elif verb == "enable":
            self.save(enabled=True)
        elif verb == "bootstrap":
            import plistlib

            if loaded or not self.state.get("enabled"):
                fail(5, "Bootstrap failed: 5: Input/output error")
            plist = plistlib.loads(read(*more))
            keys = ("ProgramArguments", "EnvironmentVariables", "StandardErrorPath")
            self.save(loaded=[plist[key] for key in keys], label=plist["Label"])
            self.start()
        elif not loaded or not target.endswith(f"/{self.state['label']}"):
            fail(113, "Could not find service in domain for user")
        elif verb == "print":
            state = f"running\n\tpid = {self.pid()}" if self.pid() else "not running"
            print(f"{target} = {{\n\tstate = {state}\n}}")
        elif verb == "bootout":
            self.stop()
            self.save(loaded=None)
        else:
            assert verb == "kickstart"

    def systemctl(self, scope, verb, *more):
        assert scope == "--user"
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        unit = f"{config}/systemd/user/{UNIT}"
        link = f"{config}/systemd/user/default.target.wants/{UNIT}"
        if verb == "show":
            print(f"MainPID={self.pid()}" if UNIT in more else "Version=252")
        elif verb == "daemon-reload":
            self.save(loaded=read_unit(unit) if os.path.exists(unit) else None)
        elif verb == "stop":
            self.stop()
        elif not os.path.exists(unit):
            fail(5, f"Unit {UNIT} not loaded.")
        elif verb in ("enable", "disable"):
            if os.path.lexists(link):
                os.unlink(link)
            if verb == "enable":
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(unit, link)
        else:
            assert verb == "restart"
            self.stop()
            self.start()


def read(path):
    with open(path, "rb") as file:
        return file.read()


def is_running(pid):
    """Return whether a process is alive. In a Linux container, a dead one may never be reaped."""
    try:
        os.kill(pid, 0)
        return sys.platform != "linux" or b"State:\tZ" not in read(f"/proc/{pid}/status")
    except (ProcessLookupError, FileNotFoundError):
        return False


def read_unit(unit):
    """Return the command, the environment and the stderr file of a systemd unit."""
    import re
    import shlex

    def values(key):
        return re.findall(f"^{key}=(.*)$", read(unit).decode().replace("%%", "%"), re.MULTILINE)

    command = shlex.split(values("ExecStart")[0].replace("$$", "$"))
    environment = dict(shlex.split(each)[0].split("=", 1) for each in values("Environment"))
    return command, environment, values("StandardError")[0].partition(":")[2]


def fail(status, message):
    print(message, file=sys.stderr)
    sys.exit(status)


def main(path, *arguments):
    """Act as the program at `path`."""
    folder, program = os.path.split(path)
    manager = FakeManager(folder)
    verb = next(word for word in arguments if not word.startswith("-"))
    manager.state["calls"].append(verb)
    planned = manager.state.get("failures", {}).get(verb)
    failure = planned.pop(0) if planned else None
    manager.save()
    if failure:
        fail(*failure)
    getattr(manager, program)(*arguments)
