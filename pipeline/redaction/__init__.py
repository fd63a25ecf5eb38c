"""Removal of secrets, private spans and inline binary data from text about to be stored."""

from pipeline.redaction.redactor import Passage, Redactor
from pipeline.redaction.rules import RULES_VERSION

__all__ = ["RULES_VERSION", "Passage", "Redactor"]
