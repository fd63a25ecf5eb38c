"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    subject: str  # a runtime's name, or one of our own parts
    name: str
    status: Literal["ok", "warning", "failure"]
    detail: str
    fix: str | None = None
