"""Measures the installed command against its targets. docs/performance.md gives the methods."""
