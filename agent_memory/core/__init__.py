"""Settings, paths, errors, text and times, which every other package uses."""
