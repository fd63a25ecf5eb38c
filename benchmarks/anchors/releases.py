"""Fetches published releases with pip and npm. None of their code is run."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import BenchmarkError, check_status


def fetch(registry: str, package: str, version: str, work: Path) -> Path:
    """Return the folder of an unpacked release, which stays in `work` for the next run."""
    folder = work / "releases" / f"{package.replace('/', '-')}-{version}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            download = {"pypi": _from_pypi, "npm": _from_npm}[registry]
            download(package, version, Path(scratch)).rename(folder)
    return folder


def output_of(*command: str | Path, cwd: Path, stdin: str = "") -> str:
    """Run a command and return its output. Raises BenchmarkError if it fails."""
    if not shutil.which(command[0]):
        raise BenchmarkError(f"It needs {command[0]}, which is not on PATH.")
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8")
    check_status(command, done.returncode, done.stderr)
    return done.stdout


def _from_pypi(package: str, version: str, scratch: Path) -> Path:
    only_the_wheel = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
    pip = [sys.executable, "-m", "pip"]
    output_of(*pip, "download", *only_the_wheel, f"{package}=={version}", cwd=scratch)
    shutil.unpack_archive(next(scratch.glob("*.whl")), scratch / "package", "zip")
    return scratch / "package"


def _from_npm(package: str, version: str, scratch: Path) -> Path:
    output_of("npm", "pack", "--ignore-scripts", f"{package}@{version}", cwd=scratch)
    output_of("tar", "-xzf", next(scratch.glob("*.tgz")), cwd=scratch)
    return scratch / "package"
