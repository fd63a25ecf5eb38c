"""Decides which sessions are excluded or sealed. Start with `policy.py`."""
