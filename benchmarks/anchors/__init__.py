"""Measures how well anchors follow the real refactors of open-source projects."""
