"""Measures the product on the sessions that a real project has published."""
