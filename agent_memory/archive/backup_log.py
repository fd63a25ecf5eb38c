"""The list of files that hold copies of the store's text, which `forget` cannot reach."""

import json
from pathlib import Path
from typing import Literal

from agent_memory.core.home import Home
from pipeline.clock import now
from sinks.sqlite.database import owner_only

BACKUP_LOG = "backups.jsonl"

CopyKind = Literal["history", "knowledge", "export"]


def log_copy(home: Home, path: Path, kind: CopyKind) -> str | None:
    """Append a copy to the list. Return a warning if that fails, as it does on a full disk.

    Call it before the copy appears, so that a kill cannot leave one that is not listed.
    """
    line = json.dumps({"path": str(path.absolute()), "kind": kind, "at": now()}).encode() + b"\n"
    try:
        with open(home.folder / BACKUP_LOG, "a+b", opener=owner_only) as log:
            log.seek(max(0, log.tell() - 1))
            is_torn = log.read() not in (b"", b"\n")
            log.write(b"\n" + line if is_torn else line)
    except OSError as error:
        return f"{path} is not in {BACKUP_LOG}, so `forget` will not name it: {error.strerror}."
    return None
