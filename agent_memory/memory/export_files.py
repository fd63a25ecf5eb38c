"""Memories as plain Markdown files."""

import os
import re
from pathlib import Path

import yaml

from agent_memory.core.atomic import atomic_write
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.model import RELATIONS, Memory
from agent_memory.memory.service import Memories, MemoryContent


def write_files(memories: Memories, chosen: list[Memory], folder: Path) -> list[Path]:
    """Under their own paths. A file that is there and differs is kept, and ours gets a number."""
    written: list[Path] = []
    for memory in chosen:
        content = as_markdown(memories, memories.read(memory.id)).encode()
        file = first = folder / _file_of(memory)
        number = 1
        while os.path.lexists(file) and not (file.is_file() and file.read_bytes() == content):
            number += 1
            file = first.with_stem(f"{first.stem}-{number}")
        atomic_write(file, content)
        written.append(file)
    return written


def _file_of(memory: Memory) -> str:
    """Agents choose the names, so none may become a program's settings, as .git/config would."""
    name = "/".join(re.sub(r"^\.", "_", part) for part in memory.parts)
    return name if name.lower().endswith(".md") else f"{name}.md"


def as_markdown(memories: Memories, reading: MemoryContent) -> str:
    """Its text, with its type and links as front matter where the text does not have them."""
    memory, (fields, body) = reading.memory, front_matter(reading.text)
    facts: dict[str, object] = {}
    if memory.type not in ("note", fields.get("type")):
        facts["type"] = memory.type
    facts |= {relation: memories.targets(reading, relation) for relation in RELATIONS}
    if not (facts := {name: fact for name, fact in facts.items() if fact}):
        return reading.text
    if reading.text != body and "type" not in fields.keys() & facts.keys():
        opening, _, rest = reading.text.lstrip().partition("\n")
        return f"{opening}\n{_yaml(facts)}{rest}"
    return f"---\n{_yaml({**fields, **facts})}---\n{body}"


def _yaml(fields: dict[str, object]) -> str:
    return str(yaml.safe_dump(fields, allow_unicode=True, sort_keys=False))
