"""Chats and their messages: how one arrives, and how a chat reads."""
