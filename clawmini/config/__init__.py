"""Workspace files, read into typed settings and edited in place."""
