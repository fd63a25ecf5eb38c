"""Builds the `FileChange` between two versions of a checkout, once however many anchors need it."""

from collections.abc import Sequence
from functools import cache

from agent_memory.code.checkout import Checkout
from agent_memory.code.git import Tree, TreeDiff
from agent_memory.code.languages import grammar_of
from agent_memory.code.matcher import FileChange
from agent_memory.code.model import Symbol

MAX_FILES_COMPARED = 500  # in a larger change, a symbol must have kept its name or its file


class Changes:
    """Builds and caches the changes of one checkout.

    In each method, `about` is the symbol that is being tracked, and `lookalikes` are symbols that
    existed before the change, though perhaps they were not committed.
    """

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._diff = cache(checkout.git.diff)
        self._built: dict[object, FileChange] = {}

    def between_commits(
        self, old: str, new: str, about: Symbol, lookalikes: Sequence[Symbol] = ()
    ) -> FileChange:
        """Return the change from one commit to another, always including the symbol's file."""
        before, after = self._diff(old, new)
        is_file_changed = about.path in before or about.path in after
        own_file = {} if is_file_changed else _files_of(self._checkout.committed, [about])
        return self.between_trees(before | own_file, after | own_file, about, lookalikes)

    def uncommitted(self, about: Sequence[Symbol], lookalikes: Sequence[Symbol] = ()) -> FileChange:
        """Return the change from HEAD to the working files, always including the symbols' files."""
        before, after = self._checkout.uncommitted
        own_files = _files_of(self._checkout.files, about)
        unchanged = {path: blob for path, blob in own_files.items() if path not in after}
        return self.between_trees(before | unchanged, after | unchanged, about[0], lookalikes)

    def between_trees(
        self, before: Tree, after: Tree, about: Symbol, lookalikes: Sequence[Symbol] = ()
    ) -> FileChange:
        """Return the change from one set of files to another."""
        checkout = self._checkout
        before, after = TreeDiff(
            before=self.relevant_files(before, about, after),
            after=self.relevant_files(after, about, before),
        )
        listed = {symbol.place for symbol in checkout.symbols(before)} if lookalikes else set()
        # A lookalike in a file that the change left alone is neither a candidate nor a rival.
        extra = tuple(
            each
            for each in lookalikes
            if each.place not in listed
            if each.path in before or each.path in after or each.path not in checkout.files
        )
        key = (frozenset(before.items()), frozenset(after.items()), extra)
        if key not in self._built:
            self._built[key] = FileChange(
                before=[*checkout.symbols(before), *extra], after=checkout.symbols(after)
            )
        return self._built[key]

    def relevant_files(self, tree: Tree, about: Symbol, other_tree: Tree) -> Tree:
        """Return the files of `tree` that could hold the symbol, in a change between two trees."""
        is_source = bool(grammar_of(about.path))
        paths = {path for path in tree | other_tree if bool(grammar_of(path)) == is_source}
        if len(paths) > MAX_FILES_COMPARED:
            paths &= self.paths_with_same_name(about) | {about.path}
        return {path: blob for path, blob in tree.items() if path in paths}

    def paths_with_same_name(self, symbol: Symbol) -> set[str]:
        """Return the working files that define, or are, something with the symbol's short name."""
        checkout = self._checkout
        name = symbol.short_name
        if symbol.kind == "file":
            return {path for path in checkout.files if f"/{path}".endswith(f"/{name}")}
        found = checkout.routes() if symbol.kind == "route" else checkout.defining(name)
        return {each.path for each in found if each.short_name == name}


def _files_of(tree: Tree, symbols: Sequence[Symbol]) -> Tree:
    return {each.path: tree[each.path] for each in symbols if each.path in tree}
