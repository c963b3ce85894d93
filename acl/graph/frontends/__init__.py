"""Each front end gives a `Network`: the builder from Python calls, the others from a file."""
