"""Redacts the texts of a source's batches in place, and notes in each batch what was removed."""

from collections.abc import Sequence

from pipeline.model import Batch
from pipeline.redaction.redactor import Passage, Redactor


def redact_batches(batches: Sequence[Batch], redactor: Redactor) -> None:
    """Redact effects and titles, and the turns unless that has been done."""
    for batch in batches:
        if not batch.are_turns_redacted:
            redact_turns(batch, redactor)
        effects = batch.effects
        targets = [Passage(effect.target, is_typed=False) for effect in effects]
        title = Passage(batch.session.title or "")
        _apply_rules(batch, [*targets, title], redactor)
        for effect, passage in zip(effects, targets, strict=True):
            effect.target = passage.text
        if title.text:
            batch.session.title = title.text


def redact_turns(batch: Batch, redactor: Redactor) -> None:
    """Redact only the turns. Unlike effects, they do not depend on the session's project."""
    turns = batch.turns
    texts = [Passage(turn.text, turn.kind == "user") for turn in turns]
    _apply_rules(batch, texts, redactor)
    for turn, passage in zip(turns, texts, strict=True):
        if passage.text is not turn.text:
            turn.rewrite(passage.text)
    batch.are_turns_redacted = True


def _apply_rules(batch: Batch, passages: list[Passage], redactor: Redactor) -> None:
    redactor.apply_rules(passages)
    batch.secrets.update(*[passage.secrets for passage in passages if passage.secrets])
