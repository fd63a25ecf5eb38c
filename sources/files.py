"""Finding agents' files."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.protocols import Transcript


def base_folder(environ: Mapping[str, str], variable: str, under_home: str) -> Path:
    """The folder that an agent's variable names, else its usual place."""
    if configured := environ.get(variable):
        return Path(configured).expanduser().absolute()
    return Path(environ.get("HOME") or Path.home(), under_home)


def walk(folder: str | Path, depth: int, unreadable: list[Transcript]) -> Iterator[str]:
    """Files in a folder and `depth` levels below it, following links.

    A folder that exists and cannot be listed is added to `unreadable`.
    """
    try:
        with os.scandir(folder) as entries:
            listing = [(entry.path, entry.is_dir(), entry.is_file()) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        unreadable.append(Transcript(str(folder), str(folder), error=error))
        return
    for path, is_folder, is_file in sorted(listing):
        if is_file:
            yield path
        elif is_folder and depth:
            yield from walk(path, depth - 1, unreadable)
