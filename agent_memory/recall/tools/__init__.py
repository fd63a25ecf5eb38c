"""Recall of what was done: search of tool use, and the fixes of earlier failures."""
