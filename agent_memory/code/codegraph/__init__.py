"""Callers, callees and impact, live from the index that the user keeps with codegraph."""
