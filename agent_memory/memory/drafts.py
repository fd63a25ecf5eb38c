"""What the person is typing, or could not save. It may hold secrets, so it is not in /tmp."""

import shutil
from collections.abc import Collection
from pathlib import Path
from tempfile import mkdtemp

from agent_memory.core.atomic import atomic_write
from agent_memory.core.home import Home
from pipeline.redaction import Redactor


def start(home: Home, id: str, text: str) -> Path:
    """In a folder of its own, so that the editor's backups go when it does."""
    home.create()
    home.drafts.mkdir(0o700, exist_ok=True)
    draft = Path(mkdtemp(prefix=f"{id}-", dir=home.drafts)) / "memory.md"
    atomic_write(draft, text.encode())
    return draft


def discard(draft: Path) -> None:
    shutil.rmtree(draft.parent, ignore_errors=True)


def redact(folder: Path, redactor: Redactor) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        text = file.read_bytes().decode(errors="replace")
        if (clean := redactor.redact(text)) != text:
            atomic_write(file, clean.encode())


def forget(home: Home, ids: Collection[str]) -> None:
    for folder in home.drafts.glob("*-*"):
        if folder.name.partition("-")[0] in ids:
            shutil.rmtree(folder)
