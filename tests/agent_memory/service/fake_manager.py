"""A stand-in for `launchctl` and `systemctl`, which test_service.py installs under either name.

It holds no tests. Like the real programs, it knows a definition only as of the last `bootstrap` or
`daemon-reload`, and really starts its command, with no environment but the saved one.

A test starts it many times, so it uses only the standard library, and imports late what it can.
"""

import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path


class FakeManager:
    """The manager's state, which is kept in a file between calls.

    A test can plan failures by saving `failures`: a list of (status, message) for each verb.
    """

    def __init__(self, folder):
        self.file = Path(folder, "state.json")
        self.state = json.loads(self.file.read_text()) if self.file.exists() else {"calls": []}

    def save(self, **changes):
        self.state |= changes
        self.file.write_text(json.dumps(self.state))

    def pid(self):
        pid = self.state.get("pid")
        return pid if pid and is_running(pid) else 0

    def start(self):
        import subprocess

        command, environment, errors = self.state["loaded"]
        with open(errors, "ab") as stderr:
            quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
            started = subprocess.Popen(command, env=environment, cwd="/", stderr=stderr, **quiet)
        self.save(pid=started.pid)

    def stop(self):
        if pid := self.pid():
            os.kill(pid, signal.SIGTERM)
            while self.pid():
                time.sleep(0.02)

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
            plist = plistlib.loads(Path(*more).read_bytes())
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
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        unit = config / "systemd/user/agent-memory.service"
        link = unit.parent / "default.target.wants" / unit.name
        if verb == "show":
            print(f"MainPID={self.pid()}" if unit.name in more else "Version=252")
        elif verb == "daemon-reload":
            self.save(loaded=read_unit(unit) if unit.exists() else None)
        elif verb == "stop":
            self.stop()
        elif not unit.exists():
            fail(5, f"Unit {unit.name} not loaded.")
        elif verb == "enable":
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(unit)
        elif verb == "disable":
            link.unlink(missing_ok=True)
        else:
            assert verb == "restart"
            self.stop()
            self.start()


def is_running(pid):
    """Return whether a process is alive. In a Linux container, a dead one may never be reaped."""
    try:
        os.kill(pid, 0)
        return sys.platform != "linux" or "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


def read_unit(unit):
    """Return the command, the environment and the stderr file of a systemd unit."""

    def values(key):
        return re.findall(f"^{key}=(.*)$", unit.read_text().replace("%%", "%"), re.MULTILINE)

    command = shlex.split(values("ExecStart")[0].replace("$$", "$"))
    environment = dict(shlex.split(each)[0].split("=", 1) for each in values("Environment"))
    return command, environment, values("StandardError")[0].partition(":")[2]


def fail(status, message):
    print(message, file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    program, arguments = Path(sys.argv[1]), sys.argv[2:]
    manager = FakeManager(program.parent)
    verb = next(word for word in arguments if not word.startswith("-"))
    manager.state["calls"].append(verb)
    planned = manager.state.get("failures", {}).get(verb)
    failure = planned.pop(0) if planned else None
    manager.save()
    if failure:
        fail(*failure)
    getattr(manager, program.name)(*arguments)
