"""`visionsub serve`: a local server and its pages, which call the same tasks as the commands."""
