"""Work on a whole store: forgetting, salvaging damaged databases, and export and import."""
