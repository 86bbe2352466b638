"""The `clawmini` and `clawmini-lite` commands."""
