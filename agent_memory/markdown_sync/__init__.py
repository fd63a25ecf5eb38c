"""Imports the Markdown memory that a repository has. It never edits the files."""
