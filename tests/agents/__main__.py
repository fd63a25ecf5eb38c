"""`make test-agents`: install the agents' CLIs, then run these tests with no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.agents.drivers import DRIVERS
from tests.agents.drivers.driver import CLIS

# The PID namespace ends whatever an agent leaves running.
_ISOLATION = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
# An agent that asks the system for its home, and not HOME, finds none.
_ENTER = 'ip link set lo up && mount --bind "$0" /etc/passwd && "$@"'
_ACCOUNTS = "root:x:0:0::/nonexistent:/bin/bash\n"


def main():
    """Install any missing CLI, then replace this process with pytest in new namespaces."""
    CLIS.mkdir(exist_ok=True)
    accounts = CLIS / "passwd"
    accounts.write_text(_ACCOUNTS)
    isolated = [*_ISOLATION, "sh", "-c", _ENTER, str(accounts)]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        sys.exit(
            "Real agents run only without a network, and no network namespace can be made here."
            " That takes Linux with user namespaces allowed, `unshare` and `ip`."
        )
    if not shutil.which("npm"):
        sys.exit(
            "The agents' CLIs come from npm, which is not on PATH. Install Node.js 20 or newer."
        )
    for driver in DRIVERS:
        _install(driver.package, driver.installation())
    pytest = [sys.executable, "-m", "pytest", "-o", f"testpaths={Path(__file__).parent}"]
    os.execvp(isolated[0], [*isolated, *pytest, *sys.argv[1:]])


def _install(package, folder):
    """Install an npm package once. It gets a scratch home, since some packages write there."""
    marker = folder / ".installed"
    if marker.exists():
        return
    print(f"Installing {package}", flush=True)
    home = CLIS / "home"
    home.mkdir(exist_ok=True)
    settings = subprocess.check_output(["npm", "config", "get", "userconfig"], text=True).strip()
    for_npm = {
        name: value
        for name, value in os.environ.items()
        if name.lower().startswith(("npm_", "node_", "ssl_")) or name.lower().endswith("_proxy")
    }
    locations = {"PATH": os.environ["PATH"], "HOME": str(home), "npm_config_userconfig": settings}
    command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, package]
    if subprocess.run(command, env=for_npm | locations).returncode:
        sys.exit(f"npm could not install {package}.")
    marker.touch()


main()
