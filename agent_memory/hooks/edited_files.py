"""Which of the files that a call changes may have a risk or a lesson.

Following anchors takes several times as long as a hook may, so this glance comes first. It errs
towards yes, and misses only code that has been both moved and renamed since it was last seen.
"""

import json
import os
import re
import zlib

from agent_memory.core.paths import CODE_CACHE
from pipeline.edits import PATCH_KEYS, PATH_KEYS, patched_files

MAX_FILES = 20
_READ_BYTES = 1 << 20

_WARNED = """
SELECT path, seen.name, symbol FROM anchor_sightings AS seen WHERE anchor IN (
    SELECT anchor FROM anchor_attachments JOIN memories ON id = target
    WHERE type IN ('risk', 'lesson') AND deleted = 0)"""
_DEFINED = (
    rb"\b(?:def|class|const|enum|fn|func|function|interface|struct|trait|type) +%b\b"
    rb"|(?<![.\w])%b *(?:[=:]|\(.*\{)"
)


def files_in(arguments: dict[str, object], directory: str) -> list[str]:
    if arguments.get("command") == "view":
        return []
    named = [arguments.get(key) for key in PATH_KEYS]
    for key in ("command", *PATCH_KEYS):
        named += patched_files(str(arguments[key])) if key in arguments else []
    paths = [path for path in named if isinstance(path, str) and "\0" not in path][:MAX_FILES]
    return list(dict.fromkeys(os.path.realpath(os.path.join(directory, p)) for p in paths))


def worth_a_look(folder: str, files: list[str]) -> list[str]:
    files = list(filter(os.path.isfile, files))
    seen = _warned(folder) if files else []
    return [file for file in files if seen and _may_hold(file, seen)]


def _warned(folder: str) -> list[list[str]]:
    """From a copy while the store is unchanged: SQLite would add a quarter to this hook's time."""
    store, copy = os.path.join(folder, "knowledge.db"), os.path.join(folder, CODE_CACHE, "warned")
    if not os.path.exists(store):
        return []
    stamp = [_stamp(store), _stamp(f"{store}-wal")]
    try:
        with open(copy) as file:
            copied_at, seen = json.load(file)
        if copied_at == stamp:
            return list(seen)
    except (OSError, ValueError):  # not made yet, or being written
        pass
    seen = _read(store)
    os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
    with open(copy, "w") as file:
        file.write(json.dumps([stamp, seen]))
    return seen


def _stamp(path: str) -> int:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return 0
    return status.st_size and hash((status.st_size, status.st_mtime_ns))


def _read(store: str) -> list[list[str]]:
    """Each place at which such code was seen, with its fingerprint's sketch of words."""
    import sqlite3

    db = sqlite3.connect(store, timeout=1)
    try:
        is_ready = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'anchors'").fetchone()
        rows = db.execute(_WARNED).fetchall() if is_ready else []
    finally:
        db.close()
    return [[path, name, json.loads(symbol)[-2]] for path, name, symbol in rows]


def _may_hold(file: str, seen: list[list[str]]) -> bool:
    if any(file.endswith(f"/{path}") for path, _, _ in seen):
        return True
    with open(file, "rb") as opened:
        text = opened.read(_READ_BYTES)
    words, hashes = set(re.findall(rb"[\w$\x80-\xff]+", text)), None
    for _, name, its_words in seen:
        own = name.rpartition(".")[2].encode()
        is_defined = own in words and re.search(_DEFINED % (re.escape(own), re.escape(own)), text)
        if is_defined or not name or " /" in name:  # a file or a route is known by its words alone
            hashes = hashes or {f"{zlib.crc32(word) & 0xFFFF:04x}" for word in words}
            sketch = re.findall("....", its_words)
            shared = sum(map(hashes.__contains__, sketch))
            if shared >= 0.4 * len(sketch) if is_defined else shared > 0.8 * len(sketch):
                return True
    return False
