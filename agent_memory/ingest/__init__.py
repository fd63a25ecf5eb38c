"""Runs the capture pipeline, as one pass or as a watcher, with one ingester to a store."""
