"""The sealed log in Redis, and what is kept beside it."""
