"""Draft files: a memory that the person is editing, or could not save.

A draft may hold secrets, so it is kept in the store's folder and not in /tmp.
"""

import shutil
from collections.abc import Collection
from pathlib import Path
from tempfile import mkdtemp

from agent_memory.core.atomic import atomic_write
from agent_memory.core.home import Home
from pipeline.redaction import Redactor


def start(home: Home, id: str, text: str) -> Path:
    """Create a draft in a folder of its own, so that the editor's backups are deleted with it."""
    home.create()
    home.drafts.mkdir(0o700, exist_ok=True)
    draft = Path(mkdtemp(prefix=f"{id}-", dir=home.drafts)) / "memory.md"
    atomic_write(draft, text.encode())
    return draft


def discard(draft: Path) -> None:
    """Delete a draft with its folder."""
    shutil.rmtree(draft.parent, ignore_errors=True)


def redact(folder: Path, redactor: Redactor) -> None:
    """Redact every file under a folder of drafts."""
    for file in filter(Path.is_file, folder.rglob("*")):
        text = file.read_bytes().decode(errors="replace")
        redacted = redactor.redact(text)
        if redacted != text:
            atomic_write(file, redacted.encode())


def forget(home: Home, ids: Collection[str]) -> None:
    """Delete the drafts of these memories."""
    for folder in home.drafts.glob("*-*"):
        if folder.name.partition("-")[0] in ids:
            shutil.rmtree(folder)
