"""Runs the rules over texts and replaces what they find."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

from pipeline.literals import Finder, literal_finder
from pipeline.redaction import private_spans
from pipeline.redaction.markers import Finding, marker, replace
from pipeline.redaction.repeats import Repeats, fingerprint, values_to_remember
from pipeline.redaction.rules import RULES

if TYPE_CHECKING:
    from pipeline.redaction.user_patterns import UserPattern

_MAX_PASSES = 16
# Scanned at once. Copies this small stay in the processor's cache, and need no fresh memory.
_GROUP_CHARS = 256 << 10
_PRIVATE_RANK = 0
_FIRST_RULE_RANK = 1
_PATTERN_RANK = _FIRST_RULE_RANK + len(RULES)
_TRIGGER_RANKS = [
    _PRIVATE_RANK,
    *(rank for rank, rule in enumerate(RULES, _FIRST_RULE_RANK) for _ in rule.triggers),
]


@dataclass(slots=True)
class Passage:
    """A text to redact in place."""

    text: str
    is_typed: bool = True  # by a person, whose unclosed <private> hides all that follows
    secrets: frozenset[str] = frozenset()  # what was removed, to look for elsewhere


@cache
def _triggers() -> Finder:
    """Return the finder of every rule's triggers.

    It scans bytes: for a str, ahocorasick-rs would build a table of eight bytes per character while
    holding the GIL.
    """
    triggers = [private_spans.TRIGGER, *(trigger for rule in RULES for trigger in rule.triggers)]
    return literal_finder([trigger.lower().encode() for trigger in triggers])


class Redactor:
    """Replaces secrets with `[REDACTED:kind]`. Redacting a result again changes nothing.

    `patterns` are further regular expressions. What one matches is removed: its group named
    `secret` if it has one, else the whole match. `known` has the values that were redacted
    elsewhere, which `redact` and `redact_together` remove too. Threads may share an instance.
    """

    def __init__(self, patterns: Sequence[str] = (), known: Repeats | None = None) -> None:
        self._known = known
        self._patterns: list[UserPattern] = []
        if patterns:
            from pipeline.redaction import user_patterns  # its library is slow to import

            self._patterns = [user_patterns.UserPattern(pattern) for pattern in patterns]

    def redact(self, text: str, is_typed: bool = True) -> str:
        """Redact one text. A text with nothing to remove is returned as the same object."""
        return self.redact_together([text], is_typed)[0]

    def redact_together(self, texts: Sequence[str], is_typed: bool = True) -> list[str]:
        """Redact texts that belong together: a secret found in one goes from all of them."""
        passages = [Passage(text, is_typed) for text in texts]
        self.apply_rules(passages)
        if secrets := set().union(*(passage.secrets for passage in passages)):
            repeats = Repeats((fingerprint(secret, key=b"") for secret in secrets), key=b"")
            self._remove_repeats(passages, repeats)
        if self._known:
            self._remove_repeats(passages, self._known)
        return [passage.text for passage in passages]

    def apply_rules(self, passages: Sequence[Passage]) -> None:
        """Redact each passage by itself, in scans that release the GIL.

        Removing the repeats of their `secrets` is left to the caller.
        """
        for group in _groups(passages):
            self._apply_until_settled(group)

    def _apply_until_settled(self, passages: Sequence[Passage]) -> None:
        # A marker changes its neighbours' context and can expose another match, so changed texts
        # go round again. That makes the result idempotent whatever the patterns are.
        for _ in range(_MAX_PASSES):
            changed = []
            for index, findings in self._find(passages).items():
                passage = passages[index]
                if (redacted := replace(passage.text, findings)) != passage.text:
                    passage.secrets |= frozenset(_secrets(passage.text, findings))
                    passage.text = redacted
                    changed.append(passage)
            if not changed:
                return
            passages = changed
        # Each pass exposes one more match. Following them all would take quadratic time.
        for passage in passages:
            passage.text = marker("text")

    def _remove_repeats(self, passages: Sequence[Passage], repeats: Repeats) -> None:
        for passage in passages:
            passage.text = repeats.redact(passage.text)
        self.apply_rules(passages)

    def _find(self, passages: Sequence[Passage]) -> dict[int, list[Finding]]:
        findings = defaultdict(list)
        for index, finding in self._match_rules(passages):
            findings[index].append(finding)
        for pattern in self._patterns:
            for index, passage in enumerate(passages):
                for (start, end), kind in pattern.find(passage.text):
                    if start < end:
                        findings[index].append(Finding(start, _PATTERN_RANK, end, kind))
        return findings

    def _match_rules(self, passages: Sequence[Passage]) -> Iterator[tuple[int, Finding]]:
        texts = [passage.text for passage in passages]
        # One byte per character, so that offsets into the haystack are offsets into the texts.
        haystack = b"\0".join([text.encode("ascii", "replace") for text in texts]).lower()
        offsets = [0, *accumulate([len(text) + 1 for text in texts])]
        # No rule revisits ground it has covered, which keeps repetitive input linear.
        covered = [0] * _PATTERN_RANK
        find_triggers = _triggers()
        for trigger, at, _ in find_triggers(haystack):
            rank = _TRIGGER_RANKS[trigger]
            if at < covered[rank]:
                continue
            index = bisect_right(offsets, at) - 1
            text = texts[index]
            if rank == _PRIVATE_RANK:
                covered[rank] = offsets[index + 1]
                for start, end in private_spans.find_private_spans(text, passages[index].is_typed):
                    yield index, Finding(start, rank, end, "private")
                continue
            rule = RULES[rank - _FIRST_RULE_RANK]
            for start, end in rule.find(text, at - offsets[index]):
                covered[rank] = offsets[index] + end
                if start < end:
                    yield index, Finding(start, rank, end, rule.kind)


def _groups(passages: Sequence[Passage]) -> Iterator[Sequence[Passage]]:
    start = size = 0
    for end, passage in enumerate(passages, 1):
        size += len(passage.text)
        if size >= _GROUP_CHARS or end == len(passages):
            yield passages[start:end]
            start, size = end, 0


def _secrets(text: str, findings: list[Finding]) -> Iterator[str]:
    for start, _, end, kind in findings:
        if kind not in ("binary-data", "private-key", "slow-pattern"):
            yield from values_to_remember(text[start:end], kind)
