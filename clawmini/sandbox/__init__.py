"""Running processes that cannot be trusted, and touching the files that they can write."""
