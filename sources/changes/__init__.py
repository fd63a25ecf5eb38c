"""Reads, from a stored tool call, the text that it put into files and took out of them."""
