"""Imports a repository's Markdown memory files as memories, and never edits the files."""
