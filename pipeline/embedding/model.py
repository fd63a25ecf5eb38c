"""A prepared model on disk: where it lives and what it holds. Cheap to import."""

import json
import os
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

DEFAULT_MODEL = "intfloat/e5-small-v2"

GRAPH = "model.onnx"
WEIGHTS = "weights.bin"
TOKENIZER = "tokenizer.json"
PREFIXES = "prefixes.json"


class ModelUnavailableError(Exception):
    """The model cannot embed. The message is one line, naming the model and the cause."""

    @classmethod
    def because(cls, model: str, cause: object) -> Self:
        """Build the error from a model's name and the first line of the cause."""
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        return cls(f"Embedding model {model} is unavailable: {reason}")


@dataclass(frozen=True)
class Prefixes:
    """What the model was trained to see in front of each kind of text."""

    query: str
    passage: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / PREFIXES).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / PREFIXES).write_text(json.dumps(asdict(self)))


def model_folder(models: Path, name: str) -> Path:
    """Return the folder under `models` for the prepared files of a hub name or local path."""
    label = "-".join(re.findall(r"[A-Za-z0-9]+", name))[-60:].lstrip("-") or "model"
    digest = sha256(os.fsencode(name)).hexdigest()[:12]
    return models / f"{label}-{digest}"


def is_prepared(folder: Path) -> bool:
    """Return whether a folder has all the files of a prepared model."""
    return all(os.path.isfile(folder / file) for file in (GRAPH, WEIGHTS, TOKENIZER, PREFIXES))
