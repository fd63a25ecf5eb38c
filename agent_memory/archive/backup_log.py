"""The log of backups and exports: the files that hold stored text out of `forget`'s reach."""

import json
from pathlib import Path
from typing import Literal, get_args

from agent_memory.core.home import Home
from pipeline.clock import now
from sinks.sqlite.database import owner_only
from sources.files import records_in

CopyKind = Literal["history", "knowledge", "export"]


def log_copy(home: Home, path: Path, kind: CopyKind) -> str | None:
    """Append a copy to the log. Return a warning if that fails, as it does on a full disk.

    Call it before the copy appears, so that a kill cannot leave one that is not listed.
    """
    line = json.dumps({"path": str(path.absolute()), "kind": kind, "at": now()}).encode() + b"\n"
    try:
        with open(home.backups, "a+b", opener=owner_only) as log:
            log.seek(max(0, log.tell() - 1))
            ends_mid_line = log.read() not in (b"", b"\n")
            log.write(b"\n" + line if ends_mid_line else line)
    except OSError as error:
        return (
            f"{path} is not in {home.backups.name}, so `forget` will not name it: {error.strerror}."
        )
    return None


def logged_copies(home: Home) -> dict[str, CopyKind]:
    """Return the kind of each logged copy, by its path. Damaged lines are passed over."""
    try:
        return {
            entry["path"]: entry["kind"]
            for entry in records_in(home.backups)
            if isinstance(entry.get("path"), str) and entry.get("kind") in get_args(CopyKind)
        }
    except FileNotFoundError:
        return {}
