"""A prepared model on disk: where it lives and what it holds. Cheap to import."""

import json
import os
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

DEFAULT_MODEL = "ibm-granite/granite-embedding-30m-english"

# The commits that were measured. If a model changed under its name, the vectors of new queries
# would no longer fit the stored ones.
REVISIONS = {
    DEFAULT_MODEL: "9b5b096411652ec1189c68fcfb90d0a82c5b45af",
    "ibm-granite/granite-embedding-small-english-r2": "2ab6fa8ea2d674564defd37171ae19079b864b33",
    "ibm-granite/granite-embedding-97m-multilingual-r2": "d0638e6c9b1f30388df3fd3187951b547c422883",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
}

MAX_TOKENS = 512  # of a text. A chunk is far shorter, and a longer query is cut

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
