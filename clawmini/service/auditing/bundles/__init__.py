"""Signed copies of chats. Only export.py needs a workspace: the rest works on any machine."""
