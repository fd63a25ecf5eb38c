"""The command line. Each command parses its arguments, calls `app`, and prints the result."""
