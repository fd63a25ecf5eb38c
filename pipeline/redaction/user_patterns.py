"""The user's own regular expressions, each held to a time limit so that none can hang capture."""

import logging
import time
from collections.abc import Iterator

import regex

from pipeline.redaction.fields import Span

TEXT_SECONDS = 0.1
LINE_SECONDS = 0.02
SECONDS_PER_CHARACTER = 5e-6  # added to both

log = logging.getLogger(__name__)


class UserPattern:
    """A pattern in Python's syntax. Removes its group `secret`, or else the entire match."""

    def __init__(self, pattern: str) -> None:
        self._pattern = regex.compile(pattern, regex.VERSION0)
        self._group = self._pattern.groupindex.get("secret", 0)
        self._has_warned = False

    def find(self, text: str) -> list[tuple[Span, str]]:
        """Return each span to remove, with the kind of its marker.

        A line that the pattern cannot decide in time is removed, since it might have matched.
        """
        limit = TEXT_SECONDS + SECONDS_PER_CHARACTER * len(text)
        try:
            matches = self._pattern.finditer(text, timeout=limit)
            return [(self._span(match), "custom") for match in matches]
        except TimeoutError:
            return list(self._find_by_line(text))

    def _find_by_line(self, text: str) -> Iterator[tuple[Span, str]]:
        """Try one position at a time, so that a match may still run over several lines."""
        at = 0
        while at < len(text):
            end = text.find("\n", at + 1)
            end = len(text) if end < 0 else end
            deadline = time.process_time() + LINE_SECONDS + SECONDS_PER_CHARACTER * (end - at)
            try:
                while at < end:
                    if (left := deadline - time.process_time()) <= 0:
                        raise TimeoutError
                    if match := self._pattern.match(text, at, timeout=left):
                        yield self._span(match), "custom"
                    at = max(at + 1, match.end() if match else 0)
            except TimeoutError:
                self._warn()
                yield (at + text.startswith("\n", at), end), "slow-pattern"
                at = end

    def _span(self, match: "regex.Match[str]") -> Span:
        # The group may sit in an alternative that took no part in this match.
        start, end = match.span(0 if match[self._group] is None else self._group)
        return start, end

    def _warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "A pattern in privacy.patterns is too slow on some lines, which are stored as"
                " [REDACTED:slow-pattern]. Take the nested repetition out of it."
            )
