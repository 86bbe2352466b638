"""Use cases, shared by every door and worker."""
