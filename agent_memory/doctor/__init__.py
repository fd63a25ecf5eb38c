"""`doctor`: it tries what it can, rather than looking, and gives a fix for each failure."""
