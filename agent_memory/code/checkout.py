"""Reads the files and symbols of one clone or worktree, now and at earlier commits.

A version of a file is parsed when it is first needed, and then kept in the cache.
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

from agent_memory.code.cache import Cache, hash_names
from agent_memory.code.fingerprint import WORD
from agent_memory.code.git import Git, Tree, TreeDiff
from agent_memory.code.languages import grammar_of
from agent_memory.code.model import Symbol
from agent_memory.code.routes import MAY_HAVE_ROUTES
from agent_memory.code.symbols import MAX_FILE_BYTES, TOO_LARGE, Outline, decode, outline

_BATCH_FILES = 200
_RECENT_NS = 2 * 10**9
_INSTALLED = re.compile(r"(?:^|/)(?:node_modules|site-packages)/")
# Markers that are indexed among a file's names. No real name can equal them.
_HAS_ROUTES = b"/"
_UNDECODABLE = b"?"
_MAX_WORDS_SEARCHED = 8
_STAT_FIELDS = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size")


class Checkout:
    """One clone or worktree. It lists the working files once, so it serves only one request."""

    def __init__(self, root: str, cache: Cache) -> None:
        self.root = root
        self.cache = cache
        self.git = Git(root)
        self._recent_after = time.time_ns() - _RECENT_NS
        self._files_by_names: dict[tuple[bytes, ...], Tree] = {}
        self._outlines: dict[tuple[str, str], Outline] = {}

    @cached_property
    def files(self) -> Tree:
        """The working files. Only those that were modified since the last request are read."""
        key = f"files {self.root}"
        with ThreadPoolExecutor(1) as pool:  # git takes about as long as checking the files' times
            listing = pool.submit(lambda: (self.git.head, self.git.files()))
            files, stat_hashes = self.cache.get(key) or (Tree(), dict[str, int]())
            modified = _modified_paths(self.root, stat_hashes)
            _, paths = listing.result()
        dropped = modified | (files.keys() - paths)
        for path in dropped:
            del files[path], stat_hashes[path]
        kept_count = len(files)
        names = {}
        is_symlinked = lru_cache(None)(self._is_symlinked)
        for path in sorted(paths - files.keys()):
            if _INSTALLED.search(path) or is_symlinked(os.path.dirname(path)):
                continue
            stat_hash = self._stat_hash(path)
            content = self.read(path) if stat_hash else None
            if not stat_hash or content is None:
                continue
            files[path] = _blob_id(content)
            stat_hashes[path] = stat_hash
            version = _version_key(path, files[path])
            if grammar_of(path) and not self.cache.has_names(version):
                names[version] = hash_names(_possible_names(content))
        if dropped or len(files) > kept_count:
            self.cache.put({key: (files, stat_hashes)}, names)
        return files

    @cached_property
    def version(self) -> str:
        """A hash that changes with HEAD, and with any working file."""
        state = orjson.dumps([self.git.head, self.files], option=orjson.OPT_SORT_KEYS)
        return xxh3_64_hexdigest(state)

    @cached_property
    def committed(self) -> Tree:
        """The files of HEAD."""
        key = f"committed {self.root}"
        head, tree = self.cache.get(key) or (None, {})
        if head != self.git.head:
            tree = self.git.tree(self.git.head) if self.git.head else {}
            self.cache.put({key: (self.git.head, tree)})
        return dict(tree)

    @cached_property
    def uncommitted(self) -> TreeDiff:
        """The files that differ between HEAD and the disk."""
        files = self.files
        head = self.committed
        return TreeDiff(
            before={path: blob for path, blob in head.items() if files.get(path) != blob},
            after={path: blob for path, blob in files.items() if head.get(path) != blob},
        )

    def read(self, path: str) -> bytes | None:
        """Return a working file's bytes, or None if it cannot be read."""
        try:
            return Path(self.root, path).read_bytes()
        except OSError:
            return None

    def outline(self, path: str) -> Outline:
        """Return a working file's symbols, and the reason if it is skipped."""
        if blob := self.files.get(path):
            return self._outlines_of({path: blob})[0]
        file = Path(self.root, path)
        if not os.path.isfile(file):
            return Outline([])
        if file.stat().st_size > MAX_FILE_BYTES:
            return Outline([], TOO_LARGE)
        return Outline([], "it is ignored by git, installed, unreadable or in another repository")

    def symbols(self, tree: Tree) -> list[Symbol]:
        """Return the symbols of all these versions of files."""
        return [symbol for each in self._outlines_of(tree) for symbol in each.symbols]

    def symbols_in_version(self, path: str, blob: str | None) -> list[Symbol]:
        """Return the symbols of one version of a file. With no blob, the file did not exist."""
        return self.symbols({path: blob}) if blob else []

    def defining(self, name: str) -> list[Symbol]:
        """Return all symbols of the working files that may define this name."""
        words = _words_in(name)
        return self.symbols(self._files_with(*words)) if words else []

    def undecodable_files_with(self, name: str) -> list[str]:
        """Return the source files that mention this name, but are skipped as not UTF-8."""
        words = _words_in(name)
        paths = self._files_with(_UNDECODABLE, *words) if words else {}
        return sorted(path for path in paths if self.outline(path).is_undecodable)

    def routes(self) -> list[Symbol]:
        """Return every HTTP route in the working files."""
        symbols = self.symbols(self._files_with(_HAS_ROUTES))
        return [symbol for symbol in symbols if symbol.kind == "route"]

    def _is_symlinked(self, folder: str) -> bool:
        """Return whether a folder is reached through a link. git still lists its files."""
        if not folder:
            return False
        return os.path.islink(f"{self.root}/{folder}") or self._is_symlinked(
            os.path.dirname(folder)
        )

    def _stat_hash(self, path: str) -> int | None:
        """Return a number that changes with the file, or None if it is irregular or too large."""
        try:
            status = os.lstat(f"{self.root}/{path}")
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        if status.st_ctime_ns > self._recent_after:  # it could change again, and keep its times
            return self._recent_after
        return hash(_STAT_FIELDS(status))

    def _files_with(self, *names: bytes) -> Tree:
        if names not in self._files_by_names:
            files = self.files  # listing them indexes their names, so it comes first
            versions = self.cache.versions_with_names(names)
            blobs = {version.partition(" ")[0] for version in versions}
            self._files_by_names[names] = {
                path: blob for path, blob in files.items() if blob in blobs
            }
        return self._files_by_names[names]

    def _outlines_of(self, tree: Tree) -> list[Outline]:
        files = sorted((path, blob) for path, blob in tree.items() if not _INSTALLED.search(path))
        unknown = [
            each for each in files if each not in self._outlines and not self._load_cached(*each)
        ]
        for start in range(0, len(unknown), _BATCH_FILES):
            self._parse(unknown[start : start + _BATCH_FILES])
        return [self._outlines[each] for each in files]

    def _load_cached(self, path: str, blob: str) -> bool:
        """Load an outline from the cache, and return whether it was there."""
        cached = self.cache.get(_version_key(path, blob))
        if cached:
            symbols = [Symbol.from_row([path, *row]) for row in cached["symbols"]]
            self._outlines[path, blob] = Outline(symbols, cached["problem"])
        return bool(cached)

    def _parse(self, files: list[tuple[str, str]]) -> None:
        earlier_blobs = {blob for path, blob in files if self.files.get(path) != blob}
        from_git = self.git.contents(earlier_blobs, MAX_FILE_BYTES) if earlier_blobs else {}
        outlines = {}
        names = {}
        for path, blob in files:
            is_on_disk = self.files.get(path) == blob
            content = self.read(path) if is_on_disk else from_git.get(blob)
            parsed = Outline([]) if content is None else outline(path, content)
            self._outlines[path, blob] = parsed
            # A file may have been saved again since it was listed.
            if content is None or (is_on_disk and _blob_id(content) != blob):
                continue
            version = _version_key(path, blob)
            # The path is left out, since files with the same content share this entry.
            rows = [row for _path, *row in map(Symbol.to_row, parsed.symbols)]
            outlines[version] = {"symbols": rows, "problem": parsed.problem}
            if not parsed.is_undecodable:  # whose words stay indexed, as any may be defined in it
                names[version] = hash_names(_defined_names(parsed.symbols))
        self.cache.put(outlines, names)


def _modified_paths(root: str, stat_hashes: dict[str, int]) -> set[str]:
    """Return the files whose times or size have changed. Most of a warm recall is spent here."""
    modified = set()
    folder = os.open(root, os.O_RDONLY)
    try:
        for path, stat_hash in stat_hashes.items():
            try:
                if hash(_STAT_FIELDS(os.lstat(path, dir_fd=folder))) != stat_hash:
                    modified.add(path)
            except OSError:
                modified.add(path)
    finally:
        os.close(folder)
    return modified


def _blob_id(content: bytes) -> str:
    """Return the id that git would give this content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _version_key(path: str, blob: str) -> str:
    grammar = grammar_of(path)
    return f"{blob} {grammar.name if grammar else 'text'}"


def _words_in(name: str) -> list[bytes]:
    return WORD.findall(name.encode(errors="replace"))[-_MAX_WORDS_SEARCHED:]


def _possible_names(content: bytes) -> set[bytes]:
    """Return the names to index for a file that has not been parsed: all of its words."""
    names = set(WORD.findall(content))
    if MAY_HAVE_ROUTES.search(content):
        names.add(_HAS_ROUTES)
    if decode(content) is None:
        names.add(_UNDECODABLE)
    return names


def _defined_names(symbols: list[Symbol]) -> set[bytes]:
    """Return the names to index for a parsed file."""
    text = " ".join(symbol.name for symbol in symbols if symbol.kind != "route")
    names = set(WORD.findall(text.encode()))
    if any(symbol.kind == "route" for symbol in symbols):
        names.add(_HAS_ROUTES)
    return names
