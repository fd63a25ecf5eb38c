"""Ids are random, so that two machines can make them without asking each other."""

import os

from pipeline.refs import ALPHABET


def new_id(prefix: str) -> str:
    """As in `mem_4hx0q7rbk2`."""
    return f"{prefix}_{''.join(ALPHABET[byte % 32] for byte in os.urandom(10))}"
