"""The use cases, one module for each. Nothing is imported here, so that each loads alone."""
