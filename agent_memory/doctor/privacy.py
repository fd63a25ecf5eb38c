"""Checks that each privacy rule covers something, and that no session waits to be settled."""

from collections.abc import Iterator
from typing import Any

from agent_memory.app.privacy_report import TO_SETTLE, rule_line, unsettled_line
from agent_memory.doctor.check import Check


def privacy_checks(report: dict[str, Any]) -> Iterator[Check]:
    """Turn the privacy section of the status report into checks."""
    for rule in report["rules"]:
        if rule["sessions"]:
            yield Check("privacy", "rule", "ok", rule_line(rule))
        else:
            fix = "Check its spelling in config.toml, unless the project has no session yet."
            yield Check("privacy", "rule", "warning", rule_line(rule), fix)
    for entry in report["unsettled"]:
        yield Check("privacy", "project", "warning", unsettled_line(entry), TO_SETTLE)
