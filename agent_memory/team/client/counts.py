"""The counts of what replication holds, sends or removes."""

from collections import Counter

Counts = Counter[str]  # keyed by a singular noun: session, turn, memory, anchor or task
