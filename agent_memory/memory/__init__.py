"""One memory for every agent: Markdown notes under virtual paths, each with all its versions."""
