"""One module per agent, each turning that agent's files into batches of turns."""
