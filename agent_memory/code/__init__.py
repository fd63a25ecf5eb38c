"""Anchors, which tie memories and tasks to code and follow the code through refactors."""
