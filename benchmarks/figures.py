"""What a section of the benchmark reports."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

MB = 1_000_000


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    peer: float | None = None

    @property
    def holds(self) -> bool | None:
        """None if it has no target."""
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


@dataclass(frozen=True)
class Result:
    figures: list[Figure]
    basis: str  # what was measured: which history, and how many samples
    series: dict[str, list[float]] = field(default_factory=dict)  # to plot, against the first


def p95(values: Iterable[float]) -> float:
    """By nearest rank, so it is a value that was seen."""
    ordered = sorted(values)
    return ordered[math.ceil(0.95 * len(ordered)) - 1]
