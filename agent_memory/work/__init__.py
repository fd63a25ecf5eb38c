"""Tasks that outlive their sessions. Start with `Work` in `service.py`."""
