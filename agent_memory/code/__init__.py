"""Anchors that tie knowledge to code, and follow it through refactors."""
