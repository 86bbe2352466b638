"""Integrations and accounts, and an agent's calls of their tools."""
