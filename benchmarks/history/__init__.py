"""Histories to measure on: generated from a seed, or multiplied from one that exists."""
