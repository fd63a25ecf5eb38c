"""Decides which sessions are excluded or sealed. `policy.py` is the way in."""
