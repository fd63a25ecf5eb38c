"""The types of codegraph's answers, and of the reasons why it cannot answer."""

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
    """What is wrong with codegraph or its index, and how to fix it."""

    reason: Reason
    detail: str
    fix: str

    def __str__(self) -> str:
        return f"{self.detail}. {self.fix}"


class UnavailableError(UserError):
    """codegraph gave no answer, which is not the same as an empty one."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem), f"codegraph_{problem.reason}", fix=problem.fix)
        self.problem = problem


class Target(NamedTuple):
    """A symbol to ask about."""

    path: str  # from the top of the checkout
    name: str  # with the names around it, as in `Store.save`


@dataclass(frozen=True)
class Node:
    """A symbol or a file in codegraph's index."""

    path: str
    line: int  # when it was indexed
    name: str  # without its owners', as in `save`
    kind: str  # codegraph's word: function, method, class, route, file and others
    is_guess: bool = False  # linked by name alone, so it may be about a namesake


@dataclass(frozen=True)
class Neighbours:
    """A symbol's callers, or its callees."""

    nodes: list[Node]
    total: int  # before the limit
    stale: Problem | None


@dataclass(frozen=True)
class Impact:
    """What depends on some symbols, and the symbols that the answer does not cover."""

    nodes: list[Node]  # nearest first, without the targets
    not_indexed: list[Target]
    not_asked: list[Target]  # over the limit
    stale: Problem | None


@dataclass(frozen=True)
class AffectedTests:
    """The test files that import some files, and the files that the index lacks."""

    paths: list[str]
    not_indexed: list[str]
    stale: Problem | None
