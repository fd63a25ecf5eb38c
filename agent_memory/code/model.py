"""What code is made of, and what is remembered of it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

from agent_memory.code.fingerprint import Fingerprint

ID_PREFIX = "anc"

Kind = Literal["repository", "file", "class", "function", "variable", "route"]
State = Literal["current", "changed", "ambiguous", "gone"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Symbol(NamedTuple):
    """Anything that can be anchored, as it is in one version of the code."""

    path: str  # within the checkout
    kind: Kind  # every named type is a class, and a method is a function
    name: str  # `Ledger.settle` or `GET /items/{id}`; empty for a file
    line: int  # of its name
    first_line: int
    last_line: int
    fingerprint: Fingerprint

    @property
    def place(self) -> tuple[str, Kind, str]:
        """Only overloads share one."""
        return self.path, self.kind, self.name

    @property
    def digest(self) -> str:
        return self.fingerprint.digest

    @property
    def short_name(self) -> str:
        if self.kind == "file":
            return self.path.rpartition("/")[2]
        return self.name if self.kind == "route" else self.name.rpartition(".")[2]

    @property
    def owner(self) -> str:
        """The name of what it is defined in."""
        return "" if self.kind == "route" else self.name.rpartition(".")[0]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.path}:{self.line})" if self.name else self.path

    @property
    def address(self) -> str:
        """As it can be asked for."""
        return f"{self.path}:{self.name}" if self.name else self.path

    def overlaps(self, other: "Symbol") -> bool:
        """Whether they are the same, or one is inside the other."""
        is_apart = self.last_line < other.first_line or other.last_line < self.first_line
        return self.path == other.path and not is_apart

    def unchanged_in(self, symbols: Iterable["Symbol"]) -> "Symbol | None":
        """Itself, though its lines may have shifted."""
        same = (s for s in symbols if s.name == self.name and s.digest == self.digest)
        here = (each for each in same if each.place == self.place)
        return min(here, key=lambda each: abs(each.line - self.line), default=None)

    def json(self) -> dict[str, object]:
        return {"kind": self.kind, "name": self.name or None, "path": self.path, "line": self.line}

    def row(self) -> list[object]:
        return [*self[:-1], *self.fingerprint]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Symbol":
        return cls._make([*row[:-4], Fingerprint(*row[-4:])])


REPOSITORY = Symbol(".", "repository", "", 1, 1, 1, Fingerprint("", "", "", ""))


class AnchorLocation(NamedTuple):
    """One place and fingerprint at which an anchor's code was seen."""

    symbol: Symbol
    commit: str | None  # HEAD at the time, which may not hold what was seen
    lookalikes: tuple[Symbol, ...]  # that existed beside it, and so are not it
    at: int


class Anchor(NamedTuple):
    id: str
    project: str
    digest: str  # of the code when it was first anchored
    session: str | None
    at: int
    sightings: list[AnchorLocation]  # newest first
    owner: str | None = None  # the member who shared it; on a machine, None for one's own


class Attachment(NamedTuple):
    anchor: str
    target: str  # the id of a memory or a task
    digest: str  # of the code when it was attached
    agent: str | None
    session: str | None
    at: int


class Match(NamedTuple):
    """Where some code is now: at `symbol`, else perhaps among `candidates`, else gone."""

    symbol: Symbol | None = None
    candidates: tuple[Symbol, ...] = ()

    def state(self, digest: str) -> State:
        """For someone who knew the code when it had that digest."""
        if self.symbol:
            return "current" if self.symbol.digest == digest else "changed"
        return "ambiguous" if self.candidates else "gone"


class Located(NamedTuple):
    anchor: Anchor
    match: Match

    @property
    def symbol(self) -> Symbol:
        """As it is now, or else as it was last seen."""
        return self.match.symbol or self.anchor.sightings[0].symbol

    @property
    def paths(self) -> list[str]:
        """Of the files in which it is, may be or was last seen."""
        return [each.path for each in (self.symbol, *self.match.candidates)]

    @property
    def formerly(self) -> list[Symbol]:
        """The other places at which it has been seen, latest first."""
        places = {self.symbol.place: self.symbol}
        for sighting in self.anchor.sightings:
            places.setdefault(sighting.symbol.place, sighting.symbol)
        return list(places.values())[1:]


def is_id(ref: str) -> bool:
    return bool(re.fullmatch(rf"{ID_PREFIX}_[0-9a-hjkmnp-tv-z]{{10}}", ref.strip()))
