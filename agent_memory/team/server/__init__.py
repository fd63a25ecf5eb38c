"""The team server's spaces and operations. `server/team_api.py` serves them over HTTP."""
