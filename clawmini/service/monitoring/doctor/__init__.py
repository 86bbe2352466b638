"""The checks of `clawmini doctor`. They need no server, install nothing and start no queued work."""
