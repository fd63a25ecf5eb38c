"""What some tests need of the system. Where it is lacking, they are skipped with the reason."""

import os
import tomllib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement


def require_model_libraries():
    """Skip where pyproject.toml leaves the model's libraries out. Elsewhere, missing ones fail."""
    if not (find_spec("onnxruntime") or _should_have_model_libraries()):
        pytest.skip("the model's libraries have no release for this system or Python")


@cache
def _should_have_model_libraries():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    requirements = map(Requirement, project["project"]["dependencies"])
    return next(each for each in requirements if each.name == "onnxruntime").marker.evaluate()


def allows_name(folder, name):
    """Return whether a file can have a name. APFS refuses those that are not UTF-8."""
    path = Path(folder, os.fsdecode(name))
    try:
        path.touch(exist_ok=False)
    except OSError:
        return False
    path.unlink()
    return True
