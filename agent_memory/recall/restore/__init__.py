"""Turns a stored session into one that an agent can resume.

`pairing` reads its live turns, `steps` words them for the agent, and `fitting` makes them fit.
"""
