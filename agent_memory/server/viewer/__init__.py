"""The viewer: web pages for history, memory and tasks."""
