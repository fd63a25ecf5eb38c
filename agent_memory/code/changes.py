"""The changes that a checkout has been through, each worked out once however many anchors ask."""

from collections.abc import Sequence
from functools import cache

from agent_memory.code.checkout import Checkout
from agent_memory.code.git import Tree
from agent_memory.code.languages import grammar_of
from agent_memory.code.matcher import FileChange
from agent_memory.code.model import Symbol

MAX_FILES_COMPARED = 500  # in a larger change, a symbol must have kept its name or its file


class Changes:
    """`known` are symbols that were there before a change, though perhaps not committed."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._difference = cache(checkout.git.difference)
        self._made: dict[object, FileChange] = {}

    def between(
        self, old: str, new: str, about: Symbol, known: Sequence[Symbol] = ()
    ) -> FileChange:
        before, after = self._difference(old, new)
        own = _at(self._checkout.committed, [about]) if about.path not in before | after else {}
        return self.of(before | own, after | own, about, known)

    def uncommitted(self, about: Sequence[Symbol], known: Sequence[Symbol] = ()) -> FileChange:
        before, after = self._checkout.uncommitted
        own = {p: blob for p, blob in _at(self._checkout.files, about).items() if p not in after}
        return self.of(before | own, after | own, about[0], known)

    def of(
        self, before: Tree, after: Tree, about: Symbol, known: Sequence[Symbol] = ()
    ) -> FileChange:
        checkout = self._checkout
        before, after = self.relevant(before, about, after), self.relevant(after, about, before)
        listed = {symbol.place for symbol in checkout.symbols(before)} if known else set()
        # One in a file that the change left alone is neither a candidate nor a rival.
        extra = tuple(
            each
            for each in known
            if each.place not in listed
            if each.path in before or each.path in after or each.path not in checkout.files
        )
        key = frozenset(before.items()), frozenset(after.items()), extra
        if key not in self._made:
            self._made[key] = FileChange(
                [*checkout.symbols(before), *extra], checkout.symbols(after)
            )
        return self._made[key]

    def relevant(self, side: Tree, about: Symbol, other_side: Tree) -> Tree:
        """The files on one side of a change that could hold a symbol."""
        is_source = bool(grammar_of(about.path))
        paths = {path for path in side | other_side if bool(grammar_of(path)) == is_source}
        if len(paths) > MAX_FILES_COMPARED:
            paths &= self.with_its_name(about) | {about.path}
        return {path: blob for path, blob in side.items() if path in paths}

    def with_its_name(self, symbol: Symbol) -> set[str]:
        """The working files that have a namesake."""
        checkout, name = self._checkout, symbol.short_name
        if symbol.kind == "file":
            return {path for path in checkout.files if f"/{path}".endswith(f"/{name}")}
        found = checkout.routes() if symbol.kind == "route" else checkout.defining(name)
        return {each.path for each in found if each.short_name == name}


def _at(tree: Tree, symbols: Sequence[Symbol]) -> Tree:
    return {each.path: tree[each.path] for each in symbols if each.path in tree}
