"""What codegraph answers, or why it cannot."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_memory.core.errors import UserError

Reason = Literal[
    "absent",
    "no_index",
    "wrong_index",
    "incomplete_index",
    "stale_index",
    "not_indexed",
    "timeout",
    "failed",
]


@dataclass(frozen=True)
class Problem:
    reason: Reason
    detail: str
    fix: str

    def __str__(self) -> str:
        return f"{self.detail}. {self.fix}"


class UnavailableError(UserError):
    """There is no answer, which is not the same as an empty one."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem), f"codegraph_{problem.reason}", fix=problem.fix)
        self.problem = problem


class Target(NamedTuple):
    """A symbol to ask about."""

    path: str  # from the top of the checkout
    name: str  # with the names around it, as in `Store.save`


@dataclass(frozen=True)
class Node:
    path: str
    line: int  # when it was indexed
    name: str  # its own alone, as in `save`
    kind: str  # codegraph's word: function, method, class, route, file and others
    is_guess: bool = False  # linked by name alone, so it may be about a namesake


@dataclass(frozen=True)
class Neighbours:
    nodes: list[Node]
    total: int  # before the limit
    stale: Problem | None


@dataclass(frozen=True)
class Impact:
    nodes: list[Node]  # nearest first, without the targets
    not_indexed: list[Target]
    not_asked: list[Target]  # over the limit
    stale: Problem | None


@dataclass(frozen=True)
class AffectedTests:
    paths: list[str]
    not_indexed: list[str]
    stale: Problem | None
