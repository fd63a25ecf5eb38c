"""Shared tasks, on a member's machine."""
