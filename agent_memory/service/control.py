"""Installs, removes and inspects the service, whichever manager runs it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from time import sleep

from agent_memory.core.atomic import atomic_write
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.ingest.watcher_status import installed_build, running_watcher
from agent_memory.service.job import current_job, errors_file
from agent_memory.service.launchd import Launchd
from agent_memory.service.logs import LogReader
from agent_memory.service.manager import Manager
from agent_memory.service.systemd import Systemd

_START_SECONDS = 30
_POLL_SECONDS = 0.2


class NoManagerError(UserError):
    """Neither launchd nor systemd can run a service for this user."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"No service can run here: {reason}.\n"
            "To capture in the foreground instead, run `agent-memory ingest --watch`."
        )


class Change(Enum):
    """What `install` did."""

    INSTALLED = auto()
    REPLACED = auto()
    NONE = auto()


@dataclass(frozen=True)
class Status:
    """The state of the service, as `service status --json` prints it."""

    manager: str | None
    unavailable: str | None  # why there is no manager
    installed: bool
    file: str | None
    running: bool
    pid: int | None
    watcher_pid: int | None  # whoever watches the store, be it the service or not
    problem: str | None  # why that watcher is not capturing
    store: str
    log: str
    error: str | None  # the last line of stderr, if the service is not running


def find_manager() -> Manager:
    """Return the service manager that is on PATH and answers, or raise NoManagerError.

    Being on PATH is not enough, since a container may have systemctl but no systemd.
    """
    reason = "neither launchd nor systemd was found"
    for manager in _managers():
        if shutil.which(manager.program):
            unreachable = manager.unreachable_reason()
            if not unreachable:
                return manager
            reason = unreachable
    raise NoManagerError(reason)


def install(home: Home) -> Change:
    """Install and start the service, and return once the store is being watched.

    A service that is running and up to date is left alone.
    """
    manager = find_manager()
    job = current_job(home)
    definition = manager.render(job)
    old_pid = manager.pid()
    existed = manager.file.exists()
    if existed and manager.file.read_bytes() == definition and old_pid and _runs_this_build(home):
        manager.enable()
        return Change.NONE
    home.create()
    job.errors.write_bytes(b"")
    atomic_write(manager.file, definition)
    try:
        manager.enable()
        manager.restart()
    except UserError:
        if not existed:
            with suppress(UserError):
                manager.remove()
            manager.delete_files()
        raise
    _await_start(manager, home, old_pid)
    return Change.REPLACED if existed else Change.INSTALLED


def uninstall() -> bool:
    """Stop and remove the service, and return whether there was one. The store and logs stay."""
    installed = _installed_manager()
    try:
        manager = find_manager()
    except NoManagerError:
        if not installed:
            return False
        installed.delete_files()
        raise UserError(
            f"Removed {installed.file}, but {installed.name} could not be reached."
            " If the service is running, it goes on until you log out."
        ) from None
    if not installed and not manager.pid():
        return False
    manager.remove()
    return True


def status() -> Status:
    """Return the state of the service, and of any watcher of its store."""
    manager = None
    unavailable = None
    try:
        manager = find_manager()
    except NoManagerError as error:
        unavailable = str(error)
    installed = _installed_manager()
    home = service_home()
    pid = manager.pid() if manager else None
    watcher = running_watcher(home)
    return Status(
        manager=manager.name if manager else None,
        unavailable=unavailable,
        installed=installed is not None,
        file=str(installed.file) if installed else None,
        running=pid is not None,
        pid=pid,
        watcher_pid=watcher.pid if watcher and watcher.pid else None,
        problem=watcher.problem if watcher else None,
        store=str(home.folder),
        log=str(home.log),
        error=last_error(home) if installed and not pid else None,
    )


def is_installed() -> bool:
    return _installed_manager() is not None


def service_home() -> Home:
    """Return the store that the service was given, which need not be this shell's."""
    installed = _installed_manager()
    folder = installed.saved_store() if installed else None
    return Home(folder) if folder else Home()


def last_error(home: Home) -> str | None:
    """Return the last line that the service wrote to stderr, if any."""
    reader = LogReader(errors_file(home))
    try:
        return "".join(reader.last(1)) or None
    finally:
        reader.close()


def _managers() -> tuple[Manager, ...]:
    return Launchd(), Systemd()


def _installed_manager() -> Manager | None:
    return next((manager for manager in _managers() if manager.file.exists()), None)


def _runs_this_build(home: Home) -> bool:
    """Return whether the watcher runs the installed build.

    Versions would not do, since an upgrade from git need not raise the version.
    """
    watcher = running_watcher(home)
    return watcher is not None and watcher.build == installed_build()


def _await_start(manager: Manager, home: Home, old_pid: int | None) -> None:
    """Wait until the new watcher is running, or raise UserError with the cause.

    A manager reports success once it has forked, even if the program fails at once.
    """
    for _ in range(int(_START_SECONDS / _POLL_SECONDS)):
        pid = manager.pid()
        watcher = running_watcher(home)
        # The watcher may be one in a terminal, for which ours stands by.
        if pid and watcher and watcher.pid and old_pid not in (pid, watcher.pid):
            return
        if not pid and last_error(home):
            break
        sleep(_POLL_SECONDS)
    cause = last_error(home) or f"no watcher appeared within {_START_SECONDS} s"
    raise UserError(
        f"The service is installed, but did not start: {cause}\n"
        "See `agent-memory service logs`, or try `agent-memory ingest --watch` in the foreground."
    )
