"""The history, memory and work as pages. These only translate: the rules are elsewhere."""
