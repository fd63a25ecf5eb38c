"""The figures that a section of the benchmark reports."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

MB = 1_000_000


@dataclass(frozen=True)
class Figure:
    """One measured value, with its target if it has one."""

    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    peer: float | None = None  # the same measurement of agentsview

    @property
    def holds(self) -> bool | None:
        """Whether the value meets its target, or None if it has no target."""
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


@dataclass(frozen=True)
class Result:
    """The figures of one section, and what they were measured on."""

    figures: list[Figure]
    basis: str  # what was measured: which history, and how many samples
    # Each series is plotted against the first.
    series: dict[str, list[float]] = field(default_factory=dict)


def p95(values: Iterable[float]) -> float:
    """Return the 95th percentile by nearest rank, so that it is one of the values."""
    ordered = sorted(values)
    return ordered[math.ceil(0.95 * len(ordered)) - 1]
