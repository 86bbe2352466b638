"""The built-in chat commands."""
