"""Locks, state files and process lookup.

Every hook loads these, so they import only the standard library and `core.store_files`.
"""
