"""`clawmini chat`."""
