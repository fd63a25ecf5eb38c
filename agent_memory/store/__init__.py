"""Opens the store for a caller, and holds the knowledge schema and what all subjects share."""
