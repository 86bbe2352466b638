"""Polling repositories, calendars and mail, and what follows from it."""
