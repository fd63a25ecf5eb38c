"""Forgetting turns for good, and the log that keeps them from being stored again."""
