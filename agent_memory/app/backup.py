"""`backup`: copies the store, and replaces earlier copies only once every new one is sound."""

import os
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from agent_memory.archive.backup_log import log_copy
from agent_memory.archive.damage.integrity import damage_in_history, damage_in_knowledge, spaces_of
from agent_memory.archive.forget.pending_removals import apply_before_copying
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.times import local_time
from pipeline.clock import now
from sinks.errors import REPAIR_ADVICE, DamagedError
from sinks.sqlite.database import connect, copy_to, is_damage, open_unchanged, reading_unchanged
from sinks.sqlite.files import flush, partial_file, remove_abandoned, remove_side_files

SIDE_FILES = ("places.jsonl", "forgotten.jsonl")
_IGNORED_FOLDER = "agent-memory-backups"
_IGNORE_ALL = b"*\n"
_DATED_NAME = "agent-memory-{}.db"


class _Copy(NamedTuple):
    """One file of the store, and where its copy goes."""

    source: Path
    target: Path
    kind: Literal["history", "knowledge", "side file"]


@dataclass(frozen=True)
class Backup:
    """Where a backup was written. A part that the store does not have is None."""

    history: Path
    knowledge: Path | None
    spaces: Path | None
    files: list[Path]
    warnings: list[str]


def back_up(home: Home, to: Path | None, force: bool) -> Backup:
    """Copy the store to a file, or to a dated one in a folder. A failure replaces nothing."""
    _check_captured(home)
    to = to or _default_folder()
    target = to / _DATED_NAME.format(local_time(now(), "%Y%m%d-%H%M%S")) if to.is_dir() else to
    knowledge = _beside(target, home.knowledge.name)
    spaces = _beside(target, home.spaces.name)
    side_files = [
        _Copy(home.folder / name, _beside(target, name), "side file")
        for name in SIDE_FILES
        if (home.folder / name).exists()
    ]
    for each in (target, knowledge, *(copy.target for copy in side_files)):
        check_target(each, force, home)
    apply_before_copying(home)
    remove_abandoned(target.parent, _DATED_NAME.format("*").removesuffix("db") + "*")
    copies = [*_database_copies(home, target, knowledge), *side_files]
    for space in spaces_of(home):
        space_copy = Home(spaces / space.folder.name)
        copies += _database_copies(space, space_copy.history, space_copy.knowledge)
    warnings = _write_all(home, copies)
    files = [copy.target for copy in copies]
    return Backup(
        history=target,
        knowledge=knowledge if knowledge in files else None,
        spaces=spaces if spaces.exists() and home.spaces.exists() else None,
        files=files,
        warnings=warnings,
    )


def _default_folder() -> Path:
    """Return the current folder or, in a git checkout, a folder in it that git ignores."""
    here = Path.cwd()
    if not any((each / ".git").exists() for each in (here, *here.parents)):  # a home in git too
        return Path()
    folder = Path(_IGNORED_FOLDER)
    ignore_file = folder / ".gitignore"
    if not os.path.lexists(folder):
        folder.mkdir(0o700)
    if folder.is_dir() and not (folder.is_symlink() or ignore_file.is_symlink()):
        if not any(folder.iterdir()):
            ignore_file.write_bytes(_IGNORE_ALL)
        if ignore_file.is_file() and ignore_file.read_bytes() == _IGNORE_ALL:
            return folder
    raise UserError(
        f"{here / folder} exists, and git may not ignore what is in it. Name a file or a folder"
        " for the backup."
    )


def _check_captured(home: Home) -> None:
    if not (home.history.exists() or home.knowledge.exists()):
        raise UserError("Nothing is captured yet. Run `agent-memory ingest`.")


def check_target(target: Path, force: bool, home: Home) -> None:
    """Raise UserError unless a backup or an export may be written there."""
    _check_captured(home)
    if not target.parent.is_dir():
        raise UserError(f"There is no folder {target.parent}.")
    own_names = (str(home.history.resolve()), str(home.knowledge.resolve()))
    if str(target.resolve()).startswith(own_names):
        raise UserError(f"{target} is the store's own name. Choose another.")
    if target.exists() and not target.is_file():
        raise UserError(f"{target} is not a regular file. Name one.")
    if target.exists() and not force:
        raise UserError(f"{target} exists. Add --force to replace it.")


def _beside(target: Path, name: str) -> Path:
    return target.with_name(f"{target.stem}.{name}")


def _database_copies(home: Home, history: Path, knowledge: Path) -> list[_Copy]:
    if not home.history.exists():
        connect(home.history).close()  # a backup always has history, even if that is empty
    both = [_Copy(home.history, history, "history"), _Copy(home.knowledge, knowledge, "knowledge")]
    return [copy for copy in both if copy.source.exists()]


def _write_all(home: Home, copies: Sequence[_Copy]) -> list[str]:
    """Write and check every copy, and only then put them in place. Return any warnings."""
    with ExitStack() as cleanup:
        partials = {}
        for copy in copies:
            for folder in (copy.target.parent.parent, copy.target.parent):
                if not folder.exists():
                    folder.mkdir(0o700)
                    cleanup.callback(_remove_if_empty, folder)
            partials[copy] = cleanup.enter_context(partial_file(copy.target))
            _write(copy, partials[copy])
            flush(partials[copy])
        warnings = [
            log_copy(home, copy.target, copy.kind) for copy in copies if copy.kind != "side file"
        ]
        for copy, partial in partials.items():
            remove_side_files(copy.target)
            partial.replace(copy.target)
    return list(filter(None, warnings))


def _write(copy: _Copy, partial: Path) -> None:
    """Write one copy to its temporary file. Raise if that fails, or a database is damaged."""
    if copy.kind == "side file":
        shutil.copyfile(copy.source, partial)
        return
    try:
        with closing(open_unchanged(copy.source)) as db, reading_unchanged(db, copy.source):
            copy_to(db, partial)
        find_damage = damage_in_history if copy.kind == "history" else damage_in_knowledge
        problem = find_damage(partial)
    except sqlite3.Error as error:
        if not is_damage(error):
            raise UserError(
                f"{copy.target} could not be written: {error}. The disk may be full. Free some"
                " space, then try again. No earlier backup was replaced."
            ) from error
        problem = "it cannot be opened"
    if problem:
        raise DamagedError(
            f"{copy.source} is damaged: {problem}. Nothing was written, and no earlier backup was"
            f" replaced. {REPAIR_ADVICE}"
        )


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
