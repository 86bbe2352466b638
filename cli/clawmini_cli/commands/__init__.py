"""A module for each group of commands. Each is imported only when one of its commands runs."""
