"""The chat in a terminal or a pipe: a client of the user API."""
