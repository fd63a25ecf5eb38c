"""Benchmarks of the installed command against its targets.

docs/internals/performance.md gives the methods and the results.
"""
