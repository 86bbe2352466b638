"""The steps of commands that guide the user: their questions, their logins and their warnings."""
