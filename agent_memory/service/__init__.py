"""Runs the watcher as a background service: a launchd agent or a systemd user unit."""
