"""Calendars: a feed, a CalDAV server or Google, behind one set of tools."""
