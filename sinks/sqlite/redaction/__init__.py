"""Removing secrets from stored history: repeats of a redacted value, and rescans."""
