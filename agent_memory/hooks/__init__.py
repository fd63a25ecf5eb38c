"""The commands that agents' hooks run. The agent waits for them, so they import very little."""
