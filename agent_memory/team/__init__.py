"""A machine's side of a team: its settings, its client, and what it sends and fetches."""
