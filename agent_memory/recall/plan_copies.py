"""Shows a plan once, although it is stored as a proposal and again as the next session's prompt."""

from collections.abc import Mapping
from functools import cached_property

from agent_memory.recall.ranking import Ranked
from pipeline.prompt_text import returned_plan
from pipeline.text import digest
from sinks.index import Message


class _PossibleCopy:
    """A message that is compared with many plans. Its text is parsed only once."""

    def __init__(self, message: Message, text: str) -> None:
        self._is_prompt = message.kind == "user"
        self._text = text

    def is_copy_of(self, plan: str) -> bool:
        """Return whether the message is the plan and little else."""
        if self._is_prompt:
            return self._returned_plan == plan
        return len(plan) <= len(self._text) <= 2 * len(plan) and plan in self._line

    @cached_property
    def _returned_plan(self) -> str | None:
        returned = returned_plan(self._text)
        return _one_line(returned.plan) if returned and not returned.feedback else None

    @cached_property
    def _line(self) -> str:
        return _one_line(self._text)


def drop_plan_copies(ranked: Ranked, texts: Mapping[int, str]) -> Ranked:
    """Keep one message for each plan that came back as a prompt, in the place of its best copy.

    That is the proposal, unless the person added words of their own to the prompt.
    """
    possible = {message.turn: _PossibleCopy(message, texts[message.turn]) for message, _ in ranked}
    for prompt, _ in list(ranked):
        returned = returned_plan(texts[prompt.turn]) if prompt.kind == "user" else None
        if not returned or not returned.plan:
            continue
        plan = _one_line(returned.plan)
        copies = [
            (message, score)
            for message, score in ranked
            if message is prompt or possible[message.turn].is_copy_of(plan)
        ]
        if len(copies) < 2:
            continue
        original = min((message for message, _ in copies), key=_proposal_first)
        best, *others = copies
        shown = (prompt if returned.feedback else original, best[1])
        ranked = [shown if entry == best else entry for entry in ranked if entry not in others]
    return ranked


def copy_key(message: Message, text: str) -> tuple[int, int]:
    """Return what a message shares with its copies, by which several stores' hits are merged."""
    returned = returned_plan(text) if message.kind == "user" else None
    if returned and not returned.feedback:
        return 0, digest(_one_line(returned.plan))
    if message.kind == "assistant" and text.startswith("# "):  # it may be a proposal
        return 0, digest(_one_line(text))
    return message.key, message.digest


def _proposal_first(message: Message) -> tuple[bool, int]:
    return message.kind == "user", message.at


def _one_line(text: str) -> str:
    return " ".join(text.split())
