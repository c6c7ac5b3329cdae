"""One HTML page about a sweep, with everything in it."""
