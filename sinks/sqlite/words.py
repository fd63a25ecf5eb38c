"""The tokenizer's former path, until its importers move to sinks/tokenizer.py."""

from sinks.tokenizer import UNSPACED as UNSPACED
from sinks.tokenizer import indexed as indexed
from sinks.tokenizer import normalized as normalized
from sinks.tokenizer import split_humps as split_humps
