"""Removing text for good: what goes, how that is recorded, and how the files are cleared."""
