"""Locks, state files and process lookup. For speed, they use only the standard library."""
