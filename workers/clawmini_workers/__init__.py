"""The roles of a running server."""
