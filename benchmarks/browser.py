"""Starts headless Chromium: the program that CHROMIUM names, or else the one on PATH."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.processes import BenchmarkError

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")  # the lightest first
CHROMIUM = os.getenv("CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
NO_CHROMIUM = "There is no chromium on PATH, and CHROMIUM names none."


@contextmanager
def chromium(home: Path, switches: Sequence[str] = ()) -> Iterator[Browser]:
    """Yield a headless browser that uses `home` as its home folder."""
    if not CHROMIUM:
        raise BenchmarkError(NO_CHROMIUM)
    environment = {"HOME": str(home), "PATH": os.defpath}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=switches, env=environment)
