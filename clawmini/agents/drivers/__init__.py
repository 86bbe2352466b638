"""One small driver for each agent CLI."""
