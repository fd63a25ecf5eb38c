"""What memory, work and code share: a small database of their own, projects, and who is calling."""
