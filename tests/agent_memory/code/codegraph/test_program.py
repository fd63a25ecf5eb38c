"""Finding and running codegraph, with scripts that stand in for the ways that it can fail."""

import fcntl
import sys

import pytest

from agent_memory.code.codegraph.graph import Codegraph
from agent_memory.code.codegraph.program import VARIABLE, find_program
from agent_memory.core.config import CodeConfig, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.doctor.own import own_checks
from agent_memory.store.privacy import OWNER
from tests.support import configure, eventually, run

pytestmark = pytest.mark.usefixtures("bare_path")


def script(path, body="", interpreter="/bin/sh"):
    """Write an executable script, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_config_comes_before_the_variable_then_path_then_local_bin(home, bare_path, monkeypatch):
    local = script(home / ".local/bin/codegraph")
    assert find_program(CodeConfig()).path == local
    on_path = script(bare_path / "codegraph")
    assert find_program(CodeConfig()).path == on_path
    named = script(home / "named")
    monkeypatch.setenv(VARIABLE, named)
    assert find_program(CodeConfig()).path == named
    configured = script(home / "configured")
    assert find_program(CodeConfig("~/configured")).path == configured


def test_a_named_program_that_is_missing_is_not_replaced_by_another(home, bare_path):
    script(bare_path / "codegraph")
    problem = Codegraph(CodeConfig("~/gone"), home).problem
    assert (problem.reason, problem.fix) == ("absent", "Correct code.codegraph in config.toml.")


def test_a_checkout_cannot_supply_the_program(home, monkeypatch):
    script(home / "bin/codegraph")
    monkeypatch.chdir(home)
    monkeypatch.setenv("PATH", "bin")
    assert Codegraph(CodeConfig(), home).problem.reason == "absent"
    configure('[code]\ncodegraph = "bin/codegraph"')
    with pytest.raises(UserError, match="must start with /"):
        load_config(Home().config)


def test_setup_and_doctor_say_how_to_install_it_and_its_absence_is_no_failure():
    install = "npm install --global @colbymchenry/codegraph"
    assert install in run("setup", "codex", "--yes", "--no-service").stdout
    [check] = [check for check in own_checks(Home(), OWNER) if check.subject == "codegraph"]
    assert check.status == "ok"
    assert install in check.fix


def test_telemetry_and_downloads_are_off_whatever_the_user_has_set(home, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "0")
    switches = "echo $DO_NOT_TRACK $CODEGRAPH_NO_UPDATE_CHECK $CODEGRAPH_NO_DOWNLOAD"
    assert find_program(CodeConfig(script(home / "cg", switches))).run("status") == "1 1 1\n"


@pytest.mark.parametrize(
    ("body", "interpreter", "expected"),
    [
        ("echo 'database is locked' >&2; exit 3", "/bin/sh", "status 3: database is locked"),
        ("echo 'Usage: codegraph'", "/bin/sh", "did not answer as codegraph"),
        ("echo '{\"initialized\": true}'", "/bin/sh", "did not answer as codegraph"),
        ("", "/nonexistent/node", "did not start"),
    ],
)
def test_a_failure_is_reported_with_its_cause(home, body, interpreter, expected):
    problem = Codegraph(CodeConfig(script(home / "cg", body, interpreter)), home).problem
    assert problem.reason == "failed"
    assert expected in problem.detail


def test_a_timeout_ends_the_programs_children_too(home):
    lock = home / "lock"
    hold = f"import fcntl, time; fcntl.flock(f := open('{lock}', 'w'), 2); time.sleep(99)"
    launcher = script(home / "cg", f'"{sys.executable}" -S -c "{hold}" & wait')
    problem = Codegraph(CodeConfig(launcher, timeout_seconds=1), home).problem
    assert (problem.reason, "code.timeout_seconds" in problem.fix) == ("timeout", True)

    def is_free():
        with lock.open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

    assert eventually(is_free)
