"""Which of the files that a call changes may have a risk or a lesson.

Following anchors takes several times as long as a hook may, so this glance comes first. It errs
towards yes, and misses only code that has been both moved and renamed since it was last seen.
"""

import json
import os
import re
import zlib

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
    if not (files and os.path.exists(store := os.path.join(folder, "knowledge.db"))):
        return []
    import sqlite3  # a quarter of this hook's time

    db = sqlite3.connect(store, timeout=1)
    try:
        is_ready = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'anchors'").fetchone()
        seen = db.execute(_WARNED).fetchall() if is_ready else []
    finally:
        db.close()
    return [file for file in files if seen and _may_hold(file, seen)]


def _may_hold(file: str, seen: list[tuple[str, str, str]]) -> bool:
    if any(file.endswith(f"/{path}") for path, _, _ in seen):
        return True
    with open(file, "rb") as opened:
        text = opened.read(_READ_BYTES)
    words, hashes = set(re.findall(rb"[\w$\x80-\xff]+", text)), None
    for _, name, symbol in seen:
        own = name.rpartition(".")[2].encode()
        is_defined = own in words and re.search(_DEFINED % (re.escape(own), re.escape(own)), text)
        if is_defined or not name or " /" in name:  # a file or a route is known by its words alone
            hashes = hashes or {f"{zlib.crc32(word) & 0xFFFF:04x}" for word in words}
            sketch = re.findall("....", json.loads(symbol)[-2])  # its fingerprint's words
            shared = sum(map(hashes.__contains__, sketch))
            if shared >= 0.4 * len(sketch) if is_defined else shared > 0.8 * len(sketch):
                return True
    return False
