"""Runs the rules over texts and replaces what they find."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from pipeline.redaction.rules import RULES

_MARKER = re.compile(r"\[REDACTED:([a-z0-9-]{1,32})\]")
_MAX_PASSES = 16


class _Finding(NamedTuple):
    """A stretch to remove. Of those that start together, the lowest rank names the marker."""

    start: int
    rank: int
    end: int
    kind: str


@cache
def _triggers() -> BytesAhoCorasick:
    """The str variant would build a table of eight bytes per character while holding the GIL."""
    triggers = [trigger.lower().encode() for rule in RULES for trigger in rule.triggers]
    return BytesAhoCorasick(triggers, implementation=Implementation.DFA)


class Redactor:
    """Replaces secrets with `[REDACTED:kind]`. Redacting a result again changes nothing.

    `patterns` are further regular expressions. What one matches is removed: its group named
    `secret` if it has one, else the whole match. Threads may share an instance.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._trigger_ranks = [rank for rank, rule in enumerate(RULES) for _ in rule.triggers]
        self._automaton = _triggers()

    def redact(self, text: str) -> str:
        """Redact one text. A text with nothing to remove is returned as the same object."""
        return self.redact_all([text])[0]

    def redact_all(self, texts: Sequence[str]) -> list[str]:
        """Redact each text as `redact` would, in one scan that releases the GIL."""
        results = list(texts)
        # A marker changes its neighbours' context and can expose another match, so changed texts
        # go round again. That makes the result idempotent whatever the patterns are.
        pending: Sequence[int] = range(len(results))
        for _ in range(_MAX_PASSES):
            changed = []
            for position, findings in self._find([results[i] for i in pending]).items():
                index = pending[position]
                redacted = _replace(results[index], findings)
                if redacted != results[index]:
                    results[index] = redacted
                    changed.append(index)
            if not changed:
                return results
            pending = changed
        # Something is nibbling one match per pass. Following it would take quadratic time.
        for index in pending:
            results[index] = _marker("text")
        return results

    def _find(self, texts: Sequence[str]) -> dict[int, list[_Finding]]:
        findings = defaultdict(list)
        for index, finding in self._match_rules(texts):
            findings[index].append(finding)
        for index, finding in self._match_patterns(texts):
            findings[index].append(finding)
        return findings

    def _match_rules(self, texts: Sequence[str]) -> Iterator[tuple[int, _Finding]]:
        # One byte per character, so that offsets into the haystack are offsets into the texts.
        haystack = b"\0".join([text.encode("ascii", "replace") for text in texts]).lower()
        offsets = [0, *accumulate([len(text) + 1 for text in texts])]
        # No rule revisits ground it has covered, which keeps repetitive input linear.
        covered = [0] * len(RULES)
        for trigger, at, _ in self._automaton.find_matches_as_indexes(haystack, overlapping=True):
            rank = self._trigger_ranks[trigger]
            if at < covered[rank]:
                continue
            index = bisect_right(offsets, at) - 1
            if span := RULES[rank].find(texts[index], at - offsets[index]):
                start, end = span
                covered[rank] = offsets[index] + end
                if start < end:
                    yield index, _Finding(start, rank, end, RULES[rank].kind)

    def _match_patterns(self, texts: Sequence[str]) -> Iterator[tuple[int, _Finding]]:
        for pattern in self._patterns:
            group = pattern.groupindex.get("secret", 0)
            for index, text in enumerate(texts):
                for match in pattern.finditer(text):
                    # The group may sit in an alternative that took no part in this match.
                    start, end = match.span(0 if match[group] is None else group)
                    if start < end:
                        yield index, _Finding(start, len(RULES), end, "custom")


def _replace(text: str, findings: list[_Finding]) -> str:
    """Put one marker in place of each run of overlapping findings."""
    # Markers already there count as findings, so a match inside one leaves it as it was.
    markers = [_Finding(m.start(), -1, m.end(), m[1]) for m in _MARKER.finditer(text)]
    pieces = []
    position = 0
    for finding in sorted(findings + markers):
        if finding.start >= position:
            pieces += [text[position : finding.start], _marker(finding.kind)]
        position = max(position, finding.end)
    return "".join([*pieces, text[position:]])


def _marker(kind: str) -> str:
    return f"[REDACTED:{kind}]"
