"""The command line. It only translates; each command imports what it needs when it runs."""
