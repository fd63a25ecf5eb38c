"""Edits agents' settings exactly and reversibly, as their modules in `connect` ask."""
