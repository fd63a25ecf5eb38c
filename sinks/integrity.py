"""Checks a stored text against its turn's digest, and names what stands in for a damaged one."""

from pipeline.text import digest

DAMAGED_TEXT = "[damaged: this turn cannot be read. Run `agent-memory repair`.]"
# What `repair` stores for a text that it could not get back. The turn keeps its digest.
LOST_TEXT = "[lost: this turn's text was damaged.]"
# Ends a very long turn on a team server, where it has the digest of the whole text.
CUT = "\n[The rest of this turn is only on the machine that captured it.]"

_LOST, _CUT = LOST_TEXT.encode(), CUT.encode()


def checked_text(stored: bytes, expected_digest: int) -> str:
    """Return the stored text, or `DAMAGED_TEXT` if it is not what was written."""
    if digest(stored) == expected_digest or stored == _LOST or stored.endswith(_CUT):
        return stored.decode(errors="replace")
    return DAMAGED_TEXT
