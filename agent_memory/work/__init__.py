"""Tasks that outlive their sessions. `Work.do` in `work.py` is the way in."""
