"""Lists every name that a repository's remotes go by.

One repository has many addresses: git rewrites them with `insteadOf`, SSH has aliases for hosts,
and forges have separate hosts for SSH. A name is `host/owner/repository`, in lower case.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from pipeline.folder_access import read_text
from pipeline.projects import normalize_remote

UNKNOWN_HOST = "(unknown)"  # stands for an alias that no configuration explains

_MAX_INCLUDE_DEPTH = 10
_GIT_LINE = re.compile(
    r'\s*(?:\[(?P<section>[\w-]+)(?:\s+"(?P<quoted>.*?)"|\.(?P<dotted>[^\]]*))?\])?'
    r'\s*(?:(?P<key>[\w-]+)\s*=(?P<value>(?:"[^"]*"|[^"#;])*))?'
)
_SSH_LINE = re.compile(r"^\s*(\w+)[\s=]+(.*)$", re.MULTILINE)
_SERVICE_PREFIX = re.compile(r"^(?:ssh|altssh|www)\.(?=.*\.)")
_ACCOUNT_SUFFIX = re.compile(r"(\.[a-z]+)[-_][^.]*$")  # as in github.com-work
_AZURE_PARTS = re.compile(r"^v3/|(?<=/)_git/")


class Setting(NamedTuple):
    """One line of a git configuration file."""

    section: str
    subsection: str
    key: str
    value: str


class Remotes:
    """Resolves remote URLs with the user's git and SSH configuration, which it reads once."""

    def names(self, url: str, local: list[Setting]) -> set[str]:
        """Return the names of one URL, given its repository's own settings."""
        urls = {url}
        for setting in (*self._global_settings, *local):
            is_rewrite = setting.section == "url" and setting.key.endswith("insteadof")
            if is_rewrite and setting.value and url.startswith(setting.value):
                urls.add(setting.subsection + url.removeprefix(setting.value))
        remotes = set(filter(None, map(normalize_remote, urls)))
        names = {name for remote in remotes for name in self.spellings(remote)}
        if not any("." in name.partition("/")[0] for name in names):
            names |= {f"{UNKNOWN_HOST}/{name.partition('/')[2]}" for name in names}
        return names

    def spellings(self, remote: str) -> set[str]:
        """Return a normalised remote under its own host, and under any that this stands for."""
        host, _, path = remote.partition("/")
        hosts = {host, *self._host_names(host)}
        hosts |= {_ACCOUNT_SUFFIX.sub(r"\1", _SERVICE_PREFIX.sub("", each)) for each in hosts}
        paths = {path, _AZURE_PARTS.sub("", path)} if "dev.azure.com" in hosts else {path}
        return {f"{each}/{rest}".rstrip("/") for each in hosts for rest in paths}

    def _host_names(self, alias: str) -> Iterator[str]:
        applies = True
        for keyword, words in self._ssh_settings:
            if keyword in ("host", "match"):
                patterns = [pattern for word in words for pattern in word.lower().split(",")]
                applies = any(fnmatchcase(alias, pattern) for pattern in patterns)
            elif keyword == "hostname" and applies:
                yield from (word.lower().replace("%h", alias) for word in words[:1])

    @cached_property
    def _global_settings(self) -> list[Setting]:
        xdg = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        files = ["/etc/gitconfig", f"{xdg}/git/config", "~/.gitconfig"]
        files += filter(None, map(os.environ.get, ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")))
        settings = []
        for file in files:
            with suppress(OSError):  # its aliases then go unexplained, which any host matches
                settings += git_settings(Path(os.path.expanduser(file)))
        return settings

    @cached_property
    def _ssh_settings(self) -> list[tuple[str, list[str]]]:
        return list(_ssh_lines("config"))


def git_settings(path: Path, depth: int = 0) -> list[Setting]:
    """Read a git configuration file, and every file that it includes under any condition.

    A missing file is empty. Raises OSError if one cannot be read.
    """
    try:
        text = read_text(path, "utf-8-sig", "replace")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return []
    settings = []
    section = subsection = ""
    for line in filter(None, map(_GIT_LINE.match, text.splitlines())):
        if line["section"]:
            section, subsection = line["section"].lower(), line["quoted"] or line["dotted"] or ""
        if line["key"]:
            key, value = line["key"].lower(), line["value"].strip().replace('"', "")
            settings.append(Setting(section, subsection, key, value))
            if section in ("include", "includeif") and key == "path" and depth < _MAX_INCLUDE_DEPTH:
                settings += git_settings(path.parent / os.path.expanduser(value), depth + 1)
    return settings


def _ssh_lines(pattern: str, depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Yield each keyword, with its words, of the SSH configuration files that a pattern names."""
    folder = os.path.expanduser("~/.ssh")
    for file in sorted(glob(os.path.expanduser(pattern), root_dir=folder)):
        path = Path(folder, file)
        try:
            text = read_text(path, "utf-8-sig", "replace")
        except OSError:  # its aliases then go unexplained, which any host matches
            continue
        for keyword, rest in _SSH_LINE.findall(text):
            words = rest.replace('"', "").split()
            if keyword.lower() != "include":
                yield keyword.lower(), words
            elif depth < _MAX_INCLUDE_DEPTH:
                for word in words:
                    yield from _ssh_lines(word, depth + 1)
