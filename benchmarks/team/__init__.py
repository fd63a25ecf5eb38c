"""Benchmarks of a team server, through a real `serve` and its API."""
