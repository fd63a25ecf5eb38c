"""Measures how much ordinary source code redaction changes."""

import sysconfig
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

import anyio

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.processes import BenchmarkError
from pipeline.redaction import Redactor

SUFFIXES = (".py", ".pyi", ".js", ".mjs", ".ts", ".go", ".rs", ".java", ".c", ".h")
# Tests are full of made-up secrets. Installed packages are read from their own folder.
SKIPPED_FOLDERS = frozenset({"test", "tests", "idle_test", "site-packages"})


def run(bench: Bench) -> Result:
    """Redact the standard library and the installed packages, and count the changed lines."""
    redactor = Redactor()
    files = lines = changed = 0
    for path in _library_files():
        text = path.read_text("utf-8", "replace")
        files += 1
        lines += len(text.splitlines())
        changed += changed_lines(text, redactor.redact(text, is_typed=False))
    if not lines:
        raise BenchmarkError("This Python installation has no library source.")
    figures = [Figure("Lines changed in a million", 1e6 * changed / lines, at_most=50)]
    basis = f"{lines:,} lines in {files:,} files of the standard library and the installed packages"
    return Result(figures, f"{basis}, less their tests")


def changed_lines(before: str, after: str) -> int:
    """Count the lines of `before` that are altered or missing in `after`."""
    if before == after:
        return 0
    matcher = SequenceMatcher(None, before.splitlines(), after.splitlines())
    return sum(end - start for tag, start, end, _, _ in matcher.get_opcodes() if tag != "equal")


def _library_files() -> Iterator[Path]:
    installed = Path(anyio.__file__).parent.parent
    for root in (Path(sysconfig.get_path("stdlib")), installed):
        for path in sorted(root.rglob("*")):
            is_source = path.suffix in SUFFIXES and path.is_file()
            if is_source and SKIPPED_FOLDERS.isdisjoint(path.relative_to(root).parts):
                yield path
