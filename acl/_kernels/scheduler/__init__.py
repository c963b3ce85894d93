"""The compiled code that every CPU of an architecture runs: the thread pool, programs and the call cache."""
