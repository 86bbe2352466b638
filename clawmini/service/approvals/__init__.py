"""Requests: filing, showing, answering and running them."""
