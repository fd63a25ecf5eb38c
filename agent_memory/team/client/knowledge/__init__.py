"""Replicates memories and anchors between this machine and its team server."""
