"""Subagents, from the agent's side and the user's."""
