"""What a hit in tool use shows besides its snippet: the call, its outcome, and what came next."""

from typing import NamedTuple

from pipeline.kinds import Kind

_COMPARED = 60  # characters of a snippet that the call must show, to stand for it


class Step(NamedTuple):
    """A message or a tool call that followed, cut to one line."""

    ref: str
    kind: Kind
    text: str


class ToolFacts(NamedTuple):
    """The tool use that a hit is in."""

    tool: str  # empty if its call is not stored
    command: str | None  # the start of the shell command, if it ran one
    summary: str  # the call, in one line
    failed: bool | None  # None if no result is stored
    next: list[Step]

    def lines(self, snippet: str) -> list[str]:
        """Return the call, the snippet unless the call shows it already, and what came next."""
        name, _, value = snippet.partition(": ")  # a call's text names each argument
        start = (value if value and name.isidentifier() else snippet).strip("…")[:_COMPARED]
        is_shown = start in self.summary
        steps = [f"next: {step.text}" for step in self.next]
        return [line for line in (self.summary, "" if is_shown else snippet, *steps) if line]

    def as_json(self) -> dict[str, object]:
        steps = [step._asdict() for step in self.next]
        return {"tool": self.tool, "command": self.command, "failed": self.failed, "next": steps}
