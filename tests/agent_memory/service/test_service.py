"""The `service` commands, against stand-ins that really start the watcher."""

import json
import sys
from pathlib import Path

import pytest

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.service import control, launchd
from tests.agent_memory.service import fake_manager
from tests.support import (
    Conversation,
    configure,
    eventually,
    fork_server_address,
    run,
    run_json,
    snippets,
    start,
)

AWKWARD = """a b 'c' "d" %h 100% $HOME ${X} \\n <&> é"""
NO_MODEL = "[embedding]\nenabled = false\n"

on_both_managers = pytest.mark.parametrize("manager", ["launchctl", "systemctl"], indirect=True)
on_macos = pytest.mark.parametrize("manager", ["launchctl"], indirect=True)
on_linux = pytest.mark.parametrize("manager", ["systemctl"], indirect=True)


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """Return the only folder on PATH, so that no test can reach the real manager."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def manager(request, programs, pytestconfig):
    """Install the fake manager, and yield a function that loads its current state."""
    program = programs / request.param
    script = f"import sys; from {fake_manager.__name__} import main; main(*sys.argv[1:])"
    program.write_text(
        f'#!/bin/sh\ncd "{pytestconfig.rootpath}"\n'
        f'exec "{sys.executable}" -ES -c "{script}" "$0" "$@"'
    )
    program.chmod(0o755)
    fake_manager.FakeManager(programs).save(fork_server=fork_server_address())
    configure(NO_MODEL)
    yield lambda: fake_manager.FakeManager(programs)
    fake_manager.FakeManager(programs).stop()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() or path.is_symlink()]


@on_both_managers
def test_an_installed_service_captures_even_among_awkward_paths(manager, tmp_path, monkeypatch):
    manager().save(fork_server=None)  # so that the service's own command line is run
    home = tmp_path / f"home {AWKWARD}"
    store = tmp_path / f"store {AWKWARD}"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(store))
    configure(NO_MODEL)
    assert "Installed" in run("service", "install").stdout
    Conversation(home, "one").say("Why did the zeppelin leak?")
    eventually(lambda: snippets("zeppelin"))
    status = run_json("service", "status")
    assert (status["installed"], status["running"], status["store"]) == (True, True, str(store))
    assert status["pid"] == status["watcher_pid"] == manager().pid()
    assert Path(status["file"]).stat().st_mode & 0o077 == 0


@on_macos
@pytest.mark.parametrize("folder", ["Documents", "Library/Mobile Documents/com~apple~CloudDocs"])
def test_an_install_that_launchd_could_not_read_is_refused(manager, home, monkeypatch, folder):
    monkeypatch.setattr(sys, "prefix", str(home / folder / "clone/.venv"))
    with pytest.raises(UserError, match="Move the clone"):
        control.install(Home())
    assert not control.is_installed()


@on_both_managers
def test_installing_again_leaves_the_process_alone(manager):
    run("service", "install")
    pid = manager().pid()
    assert "already" in run("service", "install").stdout
    assert manager().pid() == pid


@on_both_managers
def test_a_changed_environment_replaces_the_process(manager, tmp_path, monkeypatch):
    run("service", "install")
    old = manager().pid()
    moved = Conversation(tmp_path / "elsewhere", "one").say("Why did the zeppelin leak?")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(moved.path.parents[2]))
    assert "restarted" in run("service", "install").stdout
    assert manager().pid() not in (0, old)
    eventually(lambda: snippets("zeppelin"))


@on_macos
def test_installing_after_an_upgrade_replaces_the_process(manager, monkeypatch):
    run("service", "install")
    old = manager().pid()
    monkeypatch.setattr(control, "installed_build", lambda: "a newer one")
    assert control.install(Home()) is control.Change.REPLACED
    assert manager().pid() not in (0, old)


@on_linux
def test_the_service_stands_by_for_a_watcher_in_a_terminal(manager):
    with start("ingest", "--watch") as foreground:
        try:
            eventually(lambda: control.status().watcher_pid == foreground.pid)
            run("service", "install")
            assert f"pid {foreground.pid}, started outside" in run("service", "status").stdout
        finally:
            foreground.terminate()
    eventually(lambda: control.status().watcher_pid == manager().pid())


@on_both_managers
def test_a_stopped_service_is_reported_and_install_starts_it(manager):
    run("service", "install")
    manager().stop()
    assert "installed, but not running" in run("service", "status").stdout
    run("service", "install")
    assert f"pid {manager().pid()}" in run("service", "status").stdout


@on_both_managers
def test_uninstall_stops_the_service_and_keeps_the_history(manager, home):
    Conversation(home, "one").say("Why did the zeppelin leak?")
    before = files_in(home)
    run("service", "install")
    eventually(lambda: snippets("zeppelin"))
    assert "Removed" in run("service", "uninstall").stdout
    assert not manager().pid()
    assert not manager().state["loaded"]
    assert files_in(home) == before
    assert snippets("zeppelin")
    assert "No service" in run("service", "uninstall").stdout
    assert run_json("service", "status")["installed"] is False


@on_both_managers
def test_uninstall_stops_a_service_whose_file_was_deleted(manager):
    run("service", "install")
    Path(run_json("service", "status")["file"]).unlink()
    run("service", "uninstall")
    assert not manager().pid()


@on_both_managers
def test_status_and_logs_use_the_store_that_the_service_was_given(manager, tmp_path, monkeypatch):
    run("service", "install")
    manager().stop()
    given = Home()
    given.log.write_text("from the service\n")
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "another"))
    assert run_json("service", "status")["store"] == str(given.folder)
    assert run("service", "logs").stdout == "from the service\n"


@on_both_managers
def test_a_watcher_that_dies_at_once_fails_the_install_with_its_error(manager):
    Home().config.write_text("[embedding]\nenabled = 7\n")
    with pytest.raises(UserError, match=r"did not start: .*embedding\.enabled"):
        control.install(Home())
    assert "embedding.enabled" in run("service", "status").stdout
    assert "embedding.enabled" in run("service", "logs").stderr


@on_linux
def test_a_wrong_config_is_refused_before_anything_is_installed(manager, home):
    Home().config.write_text("[embedding]\nenabled = 7\n")
    assert "embedding.enabled" in run("service", "install", check=False).stderr
    assert not files_in(home)


@on_linux
def test_a_proxy_with_a_password_is_left_out_and_named(manager, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://ana:hunter2@proxy.invalid:3128")
    done = run("service", "install")
    assert "HTTPS_PROXY" in done.stderr
    assert "hunter2" not in done.stderr + Path(run_json("service", "status")["file"]).read_text()


@on_macos
def test_bootstrap_is_retried_while_the_old_service_unloads(manager, monkeypatch):
    monkeypatch.setattr(launchd, "sleep", lambda seconds: None)
    manager().save(failures={"bootstrap": [(5, "Bootstrap failed: 5: Input/output error")] * 3})
    control.install(Home())
    assert manager().state["calls"].count("bootstrap") == 4
    assert manager().pid()


@on_macos
@pytest.mark.parametrize(("status", "attempts"), [(5, 3), (122, 1)])
def test_a_bootstrap_that_keeps_failing_leaves_no_plist(
    manager, home, monkeypatch, status, attempts
):
    monkeypatch.setattr(launchd, "sleep", lambda seconds: None)
    monkeypatch.setattr(launchd, "_ATTEMPTS", 3)
    manager().save(failures={"bootstrap": [(status, f"Bootstrap failed: {status}")] * 3})
    with pytest.raises(UserError, match=f"Bootstrap failed: {status}"):
        control.install(Home())
    assert manager().state["calls"].count("bootstrap") == attempts
    assert not files_in(home)


@on_linux
def test_a_unit_that_systemd_refuses_is_not_left_enabled(manager, home):
    manager().save(failures={"restart": [(1, "Unit agent-memory.service has a bad setting.")]})
    done = run("service", "install", check=False)
    assert (done.returncode, "bad setting" in done.stderr) == (1, True)
    assert not files_in(home)


@on_linux
def test_the_unit_goes_under_xdg_config_home(manager, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    run("service", "install")
    assert (tmp_path / "config/systemd/user/default.target.wants/agent-memory.service").exists()


def test_with_no_manager_the_foreground_command_is_named_and_nothing_is_made(home):
    for command in ("install", "status"):
        done = run("service", command, check=False)
        assert done.returncode == 1
        assert "agent-memory ingest --watch" in done.stderr
    assert json.loads(run("service", "status", "--json", check=False).stdout)["manager"] is None
    assert "No service" in run("service", "uninstall").stdout
    assert not list(home.iterdir())
    assert not Home().folder.exists()


@on_both_managers
def test_a_program_with_no_manager_behind_it_counts_as_none(manager, home):
    manager().save(failures={verb: [(1, "Failed to connect")] for verb in ("print", "show")})
    done = run("service", "install", check=False)
    assert done.returncode == 1
    assert "Failed to connect" in done.stderr
    assert "agent-memory ingest --watch" in done.stderr
    assert not list(home.iterdir())


@on_both_managers
def test_uninstall_out_of_the_managers_reach_removes_the_files_and_says_so(manager, home):
    run("service", "install")
    manager().save(failures={verb: [(1, "Failed to connect")] for verb in ("print", "show")})
    assert "could not be reached" in run("service", "uninstall", check=False).stderr
    assert not files_in(home)


@on_linux
def test_setup_installs_it_for_the_first_import_and_uninstall_removes_it(manager, home):
    Conversation(home, "one").say("Why did the zeppelin leak?")
    run("setup", "--yes", "--no-hooks", "--no-mcp")
    eventually(lambda: snippets("zeppelin"))
    service = {"subject": "service", "name": "run", "status": "ok"}
    assert any(service.items() <= c.items() for c in run_json("doctor", check=False)["checks"])
    run("uninstall", "claude-code", "--yes")
    assert manager().pid()
    run("uninstall", "--yes")
    assert (manager().pid(), run_json("service", "status")["installed"]) == (0, False)
