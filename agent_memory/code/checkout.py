"""The code of one clone or worktree, now and at earlier commits.

A version of a file is parsed when a question first needs it, and never again.
"""

import hashlib
import os
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from operator import attrgetter
from pathlib import Path

import orjson
from xxhash import xxh3_64_hexdigest

from agent_memory.code.cache import Cache, hashed
from agent_memory.code.fingerprint import WORD
from agent_memory.code.git import Git, Tree
from agent_memory.code.languages import grammar_of
from agent_memory.code.model import Symbol
from agent_memory.code.routes import MAY_HAVE_ROUTES
from agent_memory.code.symbols import MAX_FILE_BYTES, TOO_LARGE, Outline, outline

_BATCH_FILES = 200
_SETTLED_NS = 2 * 10**9
_INSTALLED = re.compile(r"(?:^|/)(?:node_modules|site-packages)/")
_ROUTES = b"/"  # among the names of a file that has any
_STAMPED = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size")


class Checkout:
    """Short-lived: it looks at the working files once."""

    def __init__(self, root: str, cache: Cache) -> None:
        self.root = root
        self.cache = cache
        self.git = Git(root)
        self._settled = time.time_ns() - _SETTLED_NS
        self._having: dict[tuple[bytes, ...], Tree] = {}
        self._outlines: dict[tuple[str, str], Outline] = {}

    @cached_property
    def files(self) -> Tree:
        """As they are on disk. Only those that were touched since the last look are read."""
        key = f"files {self.root}"
        with ThreadPoolExecutor(1) as pool:  # git takes about as long as the look at their times
            asked = pool.submit(lambda: (self.git.head, self.git.files()))
            files, stamps = self.cache.get(key) or (Tree(), dict[str, int]())
            touched = _touched(self.root, stamps)
            _, paths = asked.result()
        for path in (dropped := touched | (files.keys() - paths)):
            del files[path], stamps[path]
        kept, names, is_linked = len(files), {}, lru_cache(None)(self._is_linked)
        for path in sorted(paths - files.keys()):
            is_foreign = _INSTALLED.search(path) or is_linked(os.path.dirname(path))
            stamp = None if is_foreign else self._stamp(path)
            if stamp and (content := self.read(path)) is not None:
                files[path], stamps[path] = (blob := _blob_id(content)), stamp
                if grammar_of(path) and not self.cache.has_names(_version(path, blob)):
                    routes = [_ROUTES] if MAY_HAVE_ROUTES.search(content) else []
                    names[_version(path, blob)] = hashed({*WORD.findall(content), *routes})
        if dropped or len(files) > kept:
            self.cache.put({key: (files, stamps)}, names)
        return files

    @cached_property
    def version(self) -> str:
        """Changes with HEAD, and with any file."""
        state = orjson.dumps([self.git.head, self.files], option=orjson.OPT_SORT_KEYS)
        return xxh3_64_hexdigest(state)

    @cached_property
    def committed(self) -> Tree:
        """As they are in HEAD."""
        head, tree = self.cache.get(key := f"committed {self.root}") or (None, {})
        if head != self.git.head:
            tree = self.git.tree(self.git.head) if self.git.head else {}
            self.cache.put({key: (self.git.head, tree)})
        return dict(tree)

    @cached_property
    def uncommitted(self) -> tuple[Tree, Tree]:
        """The files that differ from HEAD: as they are there, and on disk."""
        files, head = self.files, self.committed
        before = {path: blob for path, blob in head.items() if files.get(path) != blob}
        return before, {path: blob for path, blob in files.items() if head.get(path) != blob}

    def read(self, path: str) -> bytes | None:
        try:
            return Path(self.root, path).read_bytes()
        except OSError:
            return None

    def outline(self, path: str) -> Outline:
        if blob := self.files.get(path):
            return self._outlines_of({path: blob})[0]
        file = Path(self.root, path)
        if not os.path.isfile(file):
            return Outline([])
        if file.stat().st_size > MAX_FILE_BYTES:
            return Outline([], TOO_LARGE)
        return Outline([], "it is ignored by git, installed, unreadable or in another repository")

    def symbols(self, tree: Tree) -> list[Symbol]:
        return [symbol for each in self._outlines_of(tree) for symbol in each.symbols]

    def defining(self, *names: str) -> list[Symbol]:
        """The symbols of every file that may define all of these names."""
        words = [word for name in names for word in WORD.findall(name.encode(errors="replace"))]
        return self._with_names(*words[-8:]) if words else []

    def routes(self) -> list[Symbol]:
        return [symbol for symbol in self._with_names(_ROUTES) if symbol.kind == "route"]

    def _is_linked(self, folder: str) -> bool:
        """git still lists the files of a folder that a link has replaced."""
        if not folder:
            return False
        return os.path.islink(f"{self.root}/{folder}") or self._is_linked(os.path.dirname(folder))

    def _stamp(self, path: str) -> int | None:
        """It changes with the file. None unless that is a plain file within the limit."""
        try:
            status = os.lstat(f"{self.root}/{path}")
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        if status.st_ctime_ns > self._settled:  # it could change again, and keep its times
            return self._settled
        return hash(_STAMPED(status))

    def _with_names(self, *names: bytes) -> list[Symbol]:
        if names not in self._having:
            files = self.files
            blobs = {version.partition(" ")[0] for version in self.cache.may_define(names)}
            self._having[names] = {path: blob for path, blob in files.items() if blob in blobs}
        return self.symbols(self._having[names])

    def _outlines_of(self, tree: Tree) -> list[Outline]:
        files = sorted(each for each in tree.items() if not _INSTALLED.search(each[0]))
        unknown = [each for each in files if each not in self._outlines and not self._recall(*each)]
        for start in range(0, len(unknown), _BATCH_FILES):
            self._parse(unknown[start : start + _BATCH_FILES])
        return [self._outlines[each] for each in files]

    def _recall(self, path: str, blob: str) -> bool:
        if cached := self.cache.get(_version(path, blob)):
            symbols = [Symbol.from_row([path, *row]) for row in cached[0]]
            self._outlines[path, blob] = Outline(symbols, cached[1])
        return bool(cached)

    def _parse(self, files: list[tuple[str, str]]) -> None:
        earlier = {blob for path, blob in files if self.files.get(path) != blob}
        stored = self.git.contents(earlier, MAX_FILE_BYTES) if earlier else {}
        facts, names = {}, {}
        for path, blob in files:
            is_on_disk = self.files.get(path) == blob
            content = self.read(path) if is_on_disk else stored.get(blob)
            symbols, problem = parsed = Outline([]) if content is None else outline(path, content)
            self._outlines[path, blob] = parsed
            # A file may have been saved again since it was listed.
            if content is not None and not (is_on_disk and _blob_id(content) != blob):
                facts[_version(path, blob)] = [[each.row()[1:] for each in symbols], problem]
                names[_version(path, blob)] = hashed(_defined_names(symbols))
        self.cache.put(facts, names)


def _touched(root: str, stamps: dict[str, int]) -> set[str]:
    """Most of a warm recall is spent here."""
    touched, folder = set(), os.open(root, os.O_RDONLY)
    try:
        for path, stamp in stamps.items():
            try:
                if hash(_STAMPED(os.lstat(path, dir_fd=folder))) != stamp:
                    touched.add(path)
            except OSError:
                touched.add(path)
    finally:
        os.close(folder)
    return touched


def _blob_id(content: bytes) -> str:
    """As git makes it."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _version(path: str, blob: str) -> str:
    grammar = grammar_of(path)
    return f"{blob} {grammar.name if grammar else 'text'}"


def _defined_names(symbols: list[Symbol]) -> set[bytes]:
    names = " ".join(symbol.name for symbol in symbols if symbol.kind != "route")
    return {*WORD.findall(names.encode()), *(_ROUTES for s in symbols if s.kind == "route")}
