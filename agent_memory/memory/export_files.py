"""Writes memories out as plain Markdown files."""

import os
import re
from pathlib import Path

import yaml

from agent_memory.core.atomic import atomic_write
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.model import RELATIONS, Memory
from agent_memory.memory.service import Memories, MemoryContent


def write_files(memories: Memories, chosen: list[Memory], folder: Path) -> list[Path]:
    """Write memories under their own paths in a folder, and return the files.

    An existing file that differs is kept, and the new one gets a number in its name.
    """
    written: list[Path] = []
    for memory in chosen:
        content = as_markdown(memories, memories.read(memory.id)).encode()
        file = first = folder / _file_name(memory)
        number = 1
        while os.path.lexists(file) and not (file.is_file() and file.read_bytes() == content):
            number += 1
            file = first.with_stem(f"{first.stem}-{number}")
        atomic_write(file, content)
        written.append(file)
    return written


def _file_name(memory: Memory) -> str:
    """Return a memory's relative file name, which has no hidden part and ends in .md.

    Agents choose the names, so none may become a program's settings, as .git/config would.
    """
    name = "/".join(re.sub(r"^\.", "_", part) for part in memory.parts)
    return name if name.lower().endswith(".md") else f"{name}.md"


def as_markdown(memories: Memories, content: MemoryContent) -> str:
    """Return a memory's text, with its type and links added to the front matter."""
    memory = content.memory
    fields, body = front_matter(content.text)
    added: dict[str, object] = {}
    if memory.type not in ("note", fields.get("type")):
        added["type"] = memory.type
    added |= {relation: memories.targets(content, relation) for relation in RELATIONS}
    added = {name: value for name, value in added.items() if value}
    if not added:
        return content.text
    if content.text != body and "type" not in fields.keys() & added.keys():
        opening, _, rest = content.text.lstrip().partition("\n")
        return f"{opening}\n{_to_yaml(added)}{rest}"
    return f"---\n{_to_yaml({**fields, **added})}---\n{body}"


def _to_yaml(fields: dict[str, object]) -> str:
    return str(yaml.safe_dump(fields, allow_unicode=True, sort_keys=False))
