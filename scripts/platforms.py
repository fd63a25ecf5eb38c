"""Resolves the install for each system and Python, and prints what works there as a table.

Run it with `make platforms`. It asks the package index through uv, and accepts only wheels, so that
no compiler is needed. It exits with status 1 if an install does not resolve.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
GLIBCS = ("2.28", "2.39")  # tried in this order
FAILS = "does not install"


class System(NamedTuple):
    """An operating system on one kind of processor."""

    title: str
    machine: str  # as `platform.machine()` gives it
    macos: int | None = None


SYSTEMS = (
    System("macOS 14 or later, Apple Silicon", "arm64", macos=14),
    System("macOS 13, Apple Silicon", "arm64", macos=13),
    System("macOS 13 or later, Intel", "x86_64", macos=13),
    System("Linux, x86-64", "x86_64"),
    System("Linux, ARM64", "aarch64"),
)


def applicable(lines: list[str], system: System, python: str) -> list[str]:
    """Return the requirements whose markers hold on a system, without the markers.

    uv could evaluate them, but it does not know a target's `platform_version`.
    """
    kernel = f"{system.macos + 9}.0.0" if system.macos else "6.1.0-13-generic"
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "sys_platform": "darwin" if system.macos else "linux",
        "platform_machine": system.machine,
        "platform_release": kernel,
        "platform_version": f"Darwin Kernel Version {kernel}" if system.macos else "#1 SMP",
    }
    requirements = (Requirement(line) for line in lines if line and not line.startswith("#"))
    return [
        str(each).partition(";")[0]
        for each in requirements
        if not each.marker or each.marker.evaluate(environment)
    ]


def requirements(system: System, python: str) -> list[str]:
    """Return what `make install` asks for on a system: the dependencies and every extra."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    lines = [line for line in project["dependencies"] + extras if project["name"] not in line]
    return applicable(lines, system, python)


def resolve(system: System, python: str, glibc: str) -> subprocess.CompletedProcess[str]:
    """Run uv's resolver for a target, under the versions in constraints.txt."""
    processor = system.machine.replace("arm64", "aarch64")
    target = "apple-darwin" if system.macos else f"manylinux_{glibc.replace('.', '_')}"
    pins = applicable((ROOT / "constraints.txt").read_text().splitlines(), system, python)
    with NamedTemporaryFile("w") as constraints:
        print(*pins, sep="\n", file=constraints, flush=True)
        command = ["uv", "pip", "compile", "-", "--constraint", constraints.name]
        command += ["--python-platform", f"{processor}-{target}", "--python-version", python]
        return subprocess.run(
            [*command, "--only-binary", ":all:", "--no-header", "--no-annotate"],
            input="\n".join(requirements(system, python)),
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{system.macos or 14}.0"},
            capture_output=True,
            text=True,
        )


def outcome(system: System, python: str) -> str:
    """Return a cell of the table. The reason for a failure goes to stderr."""
    for glibc in GLIBCS[:1] if system.macos else GLIBCS:
        done = resolve(system, python, glibc)
        if done.returncode == 0:
            search = "everything" if "onnxruntime==" in done.stdout else "keyword search"
            return search if glibc == GLIBCS[0] else f"{search}, from glibc {glibc}"
    print(f"{system.title}, Python {python}:\n{done.stderr}", file=sys.stderr)
    return FAILS


def main() -> int:
    """Print the table in Markdown, and return the exit status."""
    if not shutil.which("uv"):
        sys.exit("This needs uv on PATH. `pipx install uv` installs it.")
    rows = [[each.title, *(outcome(each, python) for python in PYTHONS)] for each in SYSTEMS]
    print(f"| System | {' | '.join(f'Python {python}' for python in PYTHONS)} |")
    print("|---" * (len(PYTHONS) + 1) + "|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    return int(any(FAILS in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
