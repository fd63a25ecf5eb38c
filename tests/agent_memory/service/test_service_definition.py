"""The content of the launchd plist and the systemd unit."""

import os
import plistlib
import shutil
import subprocess
import sys

import pytest

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.service.job import current_job, withheld_variables
from agent_memory.service.launchd import Launchd
from agent_memory.service.systemd import Systemd
from sources.registry import SOURCES

NAMES = ["plain", "a b; é", "%h 100%", "$HOME ${X} $$", "it's", '"d"', "e\\n\\", "<&> [*]"]


@pytest.fixture(params=NAMES)
def job(request, tmp_path, monkeypatch):
    """Return the service's job, with Python and the store in a folder with an awkward name."""
    folder = tmp_path / request.param
    folder.mkdir()
    (folder / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(folder / "python"))
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(folder))
    return current_job(Home())


def test_the_plist_runs_this_python_and_restarts_it_only_after_a_failure(job):
    plist = plistlib.loads(Launchd().render(job))
    watch = ["-I", "-m", "agent_memory", "ingest", "--watch"]
    assert plist["ProgramArguments"] == [sys.executable, *watch]
    assert plist["EnvironmentVariables"] == job.environment
    assert (plist["RunAtLoad"], plist["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert Launchd().file.name == f"{plist['Label']}.plist"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_reads_back_what_was_meant(job, tmp_path):
    unit = tmp_path / "agent-memory.service"
    unit.write_bytes(Systemd().render(job))

    def verify(log_level):
        settings = {"XDG_RUNTIME_DIR": str(tmp_path), "SYSTEMD_LOG_LEVEL": log_level}
        command = ["systemd-analyze", "--user", "--man=no", "verify", unit]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    checked = verify("info")
    assert checked.returncode == 0, checked.stderr
    assert unit.name not in checked.stderr  # a setting that it cannot read is only a warning
    parsed = [line.lstrip("\t") for line in verify("debug").stdout.splitlines()]
    for name, value in job.environment.items():
        assert f"Environment: {name}={value}" in parsed
    # The command is shown quoted for a shell, and before `$$` becomes `$`.
    (shown,) = [line.partition(": ")[2] for line in parsed if line.startswith("Command Line: ")]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {shown}"], text=True)
    assert words.splitlines()[-6:] == [word.replace("$", "$$") for word in job.command]


@pytest.mark.parametrize("kind", [Launchd, Systemd])
def test_the_store_is_read_back_from_a_definition_unless_it_is_damaged(job, kind):
    manager = kind()
    manager.file.parent.mkdir(parents=True)
    manager.file.write_bytes(manager.render(job))
    assert manager.saved_store() == Home().folder
    manager.file.write_bytes(b"<?xml \xff")
    assert manager.saved_store() is None


def test_every_agents_variable_is_saved_as_an_absolute_path(home, monkeypatch):
    names = [name for source in SOURCES.values() for name in source.variables]
    assert not set(names) & set(current_job(Home()).environment)
    monkeypatch.chdir(home)
    for value in ("moved", "~/moved"):
        for name in [*names, "HF_HOME", "AGENT_MEMORY_HOME"]:
            monkeypatch.setenv(name, value)
        saved = current_job(Home()).environment
        assert {saved[name] for name in [*names, "HF_HOME", "AGENT_MEMORY_HOME"]} == {
            str(home / "moved")
        }


def test_what_the_download_needs_is_saved_but_no_secret(monkeypatch):
    needed = {
        "SSL_CERT_FILE": "/etc/corp.pem",
        "SSL_CERT_DIR": "/etc/one:/etc/two",
        "HTTPS_PROXY": "http://proxy.invalid:3128",
        "HF_HUB_OFFLINE": "1",
    }
    secret = {
        "HF_TOKEN": "hunter2",
        "HF_ENDPOINT": "https://mirror.invalid/?key=hunter2",
        "http_proxy": "ana:hunter2@proxy.invalid",
        "ALL_PROXY": "socks5://hunter2@proxy.invalid",
    }
    for name, value in (needed | secret).items():
        monkeypatch.setenv(name, value)
    saved = current_job(Home()).environment
    assert needed.items() <= saved.items()
    assert "hunter2" not in repr(saved)
    assert {"HF_ENDPOINT", "http_proxy", "ALL_PROXY"} <= set(withheld_variables())


@pytest.mark.parametrize("value", ["/a\nb", "/a\udcff"])
def test_a_value_that_no_definition_can_hold_is_refused_by_name(value, monkeypatch):
    monkeypatch.setenv("HF_HOME", value)
    with pytest.raises(UserError, match="HF_HOME"):
        current_job(Home())
