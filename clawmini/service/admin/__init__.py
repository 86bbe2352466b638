"""Setting up a workspace and changing its files. None of this needs a running server."""
