"""How the system is doing."""
