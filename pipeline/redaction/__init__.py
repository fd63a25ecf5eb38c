"""Removal of secrets, private spans and inline binary data from text about to be stored."""

from pipeline.redaction.redactor import Redactor

__all__ = ["Redactor"]
