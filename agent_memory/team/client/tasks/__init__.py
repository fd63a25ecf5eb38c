"""Shared tasks on a member's machine. Start with `TaskRouter` in `router.py`."""
