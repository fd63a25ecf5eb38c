"""The projects whose releases are replayed, each described by a file in `projects/`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from benchmarks.anchors.cases import Labels
from benchmarks.anchors.definitions import Definitions, definitions_in
from benchmarks.anchors.releases import fetch

_SUFFIXES = (".py", ".js", ".ts")


@dataclass(frozen=True)
class Release:
    """One unpacked release: its source files, and what they define."""

    root: Path
    paths: list[str]
    definitions: Definitions


@dataclass(frozen=True)
class Project:
    """A package, the releases to replay, and labels for the changes that no rule explains."""

    registry: str
    package: str
    folder: str  # of the sources, within a release
    releases: list[str]
    held_out: bool  # its misses are never listed, so that nothing is tuned on it
    labels: dict[str, Labels]  # by the release in which a definition is no longer in its place

    def release(self, version: str, work: Path) -> Release:
        """Fetch and parse one release."""
        root = fetch(self.registry, self.package, version, work) / self.folder
        files = sorted(file.relative_to(root) for file in root.rglob("*"))
        paths = [
            str(file) for file in files if file.suffix in _SUFFIXES and "tests" not in file.parts
        ]
        return Release(root, paths, definitions_in(root, paths, work))


def projects() -> list[Project]:
    """Load every project in `projects/`."""
    files = sorted(Path(__file__).with_name("projects").glob("*.toml"))
    return [Project(**tomllib.loads(file.read_text("utf-8"))) for file in files]
