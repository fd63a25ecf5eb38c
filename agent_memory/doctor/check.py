"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "failure"]


@dataclass(frozen=True)
class Check:
    """One line of the report: what was checked, how it went, and how to fix it."""

    subject: str  # a runtime, or one of our own components, such as "store"
    name: str
    status: Status
    detail: str
    fix: str | None = None
