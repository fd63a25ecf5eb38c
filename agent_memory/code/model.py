"""The types of `code`: symbols, anchors, their locations and their attachments."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

from agent_memory.code.fingerprint import Fingerprint

ID_PREFIX = "anc"

Kind = Literal["repository", "file", "class", "function", "variable", "route"]
State = Literal["current", "changed", "ambiguous", "gone", "unreadable"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Place = tuple[str, Kind, str]  # a symbol's path, kind and name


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
    def place(self) -> Place:
        """The symbol's path, kind and name. Only overloads share all three."""
        return self.path, self.kind, self.name

    @property
    def digest(self) -> str:
        return self.fingerprint.digest

    @property
    def short_name(self) -> str:
        """The name without its owner's, such as `total` for `Cart.total`."""
        if self.kind == "file":
            return self.path.rpartition("/")[2]
        return self.name if self.kind == "route" else self.name.rpartition(".")[2]

    @property
    def owner(self) -> str:
        """The qualified name of the class or function that the symbol is defined in."""
        return "" if self.kind == "route" else self.name.rpartition(".")[0]

    @property
    def label(self) -> str:
        """The symbol as it is shown to people, such as `Cart.total (cart.py:12)`."""
        return f"{self.name} ({self.path}:{self.line})" if self.name else self.path

    @property
    def address(self) -> str:
        """The symbol as a command takes it, such as `cart.py:Cart.total`."""
        return f"{self.path}:{self.name}" if self.name else self.path

    def overlaps(self, other: "Symbol") -> bool:
        """Return whether the two symbols are the same, or one is inside the other."""
        is_apart = self.last_line < other.first_line or other.last_line < self.first_line
        return self.path == other.path and not is_apart

    def unchanged_in(self, symbols: Iterable["Symbol"]) -> "Symbol | None":
        """Find this symbol with the same place and code, though its lines may have shifted."""
        same = (each for each in symbols if each.name == self.name and each.digest == self.digest)
        here = (each for each in same if each.place == self.place)
        return min(here, key=lambda each: abs(each.line - self.line), default=None)

    def to_json(self) -> dict[str, object]:
        return {"kind": self.kind, "name": self.name or None, "path": self.path, "line": self.line}

    def to_row(self) -> list[object]:
        """Flatten the symbol to the JSON list that the store and the cache hold."""
        lines = [self.line, self.first_line, self.last_line]
        return [self.path, self.kind, self.name, *lines, *self.fingerprint]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Symbol":
        """Rebuild a symbol from the result of `to_row`."""
        path, kind, name, line, first_line, last_line, *hashes = row
        return cls(path, kind, name, line, first_line, last_line, Fingerprint(*hashes))


REPOSITORY = Symbol(
    path=".",
    kind="repository",
    name="",
    line=1,
    first_line=1,
    last_line=1,
    fingerprint=Fingerprint(digest="", signature="", words="", phrases=""),
)


class AnchorLocation(NamedTuple):
    """One place and fingerprint at which an anchor's code was seen."""

    symbol: Symbol
    commit: str | None  # HEAD at the time, which may not hold what was seen
    lookalikes: tuple[Symbol, ...]  # that existed beside it, and so are not it
    at: int


class Anchor(NamedTuple):
    """A lasting id for a piece of code, with every location at which the code was seen."""

    id: str
    project: str
    digest: str  # of the code when it was first anchored
    session: str | None
    at: int
    locations: list[AnchorLocation]  # newest first
    owner: str | None = None  # the member who shared it; on a machine, None for one's own

    @property
    def last_seen(self) -> AnchorLocation:
        return self.locations[0]


class Attachment(NamedTuple):
    """The link from an anchor to a memory or a task."""

    anchor: str
    target: str  # the id of a memory or a task
    digest: str  # of the code when it was attached
    agent: str | None
    session: str | None
    at: int


class Match(NamedTuple):
    """The result of looking for some code.

    The code is at `symbol`, or perhaps among `candidates`, or perhaps in a file that cannot be
    decoded. If none of those is set, the code is gone.
    """

    symbol: Symbol | None = None
    candidates: tuple[Symbol, ...] = ()
    unreadable_path: str | None = None

    def state(self, digest: str) -> State:
        """Return the code's state, compared with the version that had this digest."""
        if self.symbol:
            return "current" if self.symbol.digest == digest else "changed"
        if self.unreadable_path:
            return "unreadable"
        return "ambiguous" if self.candidates else "gone"


GONE = Match()


class LocatedAnchor(NamedTuple):
    """An anchor, with where its code is in one checkout."""

    anchor: Anchor
    match: Match

    @property
    def symbol(self) -> Symbol:
        """The code as it is now, or else as it was last seen."""
        return self.match.symbol or self.anchor.last_seen.symbol

    @property
    def paths(self) -> list[str]:
        """The files in which the code is, may be, or was last seen."""
        paths = [each.path for each in (self.symbol, *self.match.candidates)]
        if self.match.unreadable_path:
            paths.append(self.match.unreadable_path)
        return paths

    @property
    def formerly(self) -> list[Symbol]:
        """The other places at which the code has been seen, latest first."""
        places = {self.symbol.place: self.symbol}
        for location in self.anchor.locations:
            places.setdefault(location.symbol.place, location.symbol)
        return list(places.values())[1:]


def is_id(ref: str) -> bool:
    """Return whether the text has the form of an anchor's id."""
    return bool(re.fullmatch(rf"{ID_PREFIX}_[0-9a-hjkmnp-tv-z]{{10}}", ref.strip()))
