"""Agent templates, and the policy scripts that ship with clawmini."""
