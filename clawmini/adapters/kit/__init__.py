"""Delivery, written once for every platform."""
