"""clawmini: a personal AI assistant that runs on your own server and is safe to leave alone."""

__version__ = "0.1.0"
