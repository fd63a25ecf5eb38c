"""Spells Windows paths as absolute POSIX ones, so that all code that compares folders takes them.

Sessions that were written on Windows are read from WSL, from a backup or on a team's server.
"""

from pipeline import lazy_regex

_WINDOWS = lazy_regex.pattern(r"[A-Za-z]:(?:\\|/(?!/)|\Z)|\\\\[^\\]")
_CONVERTED = lazy_regex.pattern(r"/[A-Za-z]:(?:/|\Z)|//[^/]")


def is_windows_path(path: str) -> bool:
    """Return whether a path begins with a drive or a network share, as Windows writes them."""
    return not path.startswith("/") and bool(_WINDOWS.match(path))


def posix_path(path: str) -> str:
    r"""Return `c:\dev\shop` as `/C:/dev/shop`, and anything but a Windows path as it is."""
    if not is_windows_path(path):
        return path
    path = path.replace("\\", "/").replace("//?/UNC/", "//").removeprefix("//?/").rstrip("/")
    return path if path.startswith("/") else f"/{path[:1].upper()}{path[1:]}"


def comparable_path(path: str) -> str:
    """Return a path as `posix_path` does, and in lower case if it is one of Windows."""
    path = posix_path(path)
    return path.lower() if _CONVERTED.match(path) else path
