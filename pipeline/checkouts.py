"""Gives edited files and `#12` references names that are the same in every clone and worktree."""

import os
import re
import time
from functools import lru_cache

from pipeline.github import in_project
from pipeline.model import Batch, Effect, Session
from pipeline.projects import checkout_of, find_repository
from pipeline.windows_paths import is_windows_path, posix_path

_CACHE_SECONDS = 1.0  # long enough for the many sessions of a backlog that edit the same folders
_NESTED_WORKTREE = re.compile(r"(?:.*/)?\.?worktrees/[^/]+/")


class Checkouts:
    """Finds the checkouts of edited files. It caches what is on disk for a moment."""

    def __init__(self) -> None:
        self._start_cache()

    def _start_cache(self) -> None:
        self._expires_at = time.monotonic() + _CACHE_SECONDS
        self._checkout_of = lru_cache(1024)(checkout_of)
        self._find_repository = lru_cache(1024)(find_repository)

    def place_effects(self, batch: Batch) -> None:
        """Make paths relative to their checkouts, and give a bare `#12` its repository."""
        if time.monotonic() > self._expires_at:
            self._start_cache()
        for effect in batch.effects:
            if effect.action == "edit":
                self._place(effect, batch.session)
            elif effect.action == "fetch":
                effect.target = in_project(effect.target, batch.session.project)

    def _place(self, edit: Effect, session: Session) -> None:
        cwd = posix_path(session.cwd or "")
        target = posix_path(edit.target.replace("\0", ""))
        if is_windows_path(session.cwd or ""):
            target = target.replace("\\", "/")
        path = os.path.normpath(os.path.join(cwd, os.path.expanduser(target)))
        if checkout := self._checkout_of(os.path.dirname(path)):
            edit.target = _within(checkout, path)
            is_elsewhere = checkout != self._checkout_of(cwd)
            if is_elsewhere and (repository := self._find_repository(checkout)):
                project = repository.remote or repository.root
                edit.project = None if project == session.project else project
        else:  # no repository, or one that has been deleted since
            edit.target = path.removeprefix(cwd.rstrip("/") + "/") if cwd else path


def _within(checkout: str, path: str) -> str:
    relative = path[len(checkout) :].lstrip("/")
    # Agents make worktrees inside a checkout, and delete them when they are done.
    nested = _NESTED_WORKTREE.match(relative)
    if nested and not os.path.isdir(os.path.join(checkout, nested[0])):
        return relative[nested.end() :]
    return relative
