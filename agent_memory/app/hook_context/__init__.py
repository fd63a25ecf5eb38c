"""The text that hooks give an agent: at its start, before an edit or a fetch, and as it stops."""
