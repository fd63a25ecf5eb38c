"""Traces lines and commits to the sessions that wrote them, by comparing git's text with theirs."""
