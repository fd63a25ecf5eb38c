"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "failure"]


@dataclass(frozen=True)
class Check:
    subject: str  # a runtime's name, or one of our own parts
    name: str
    status: Status
    detail: str
    fix: str | None = None
