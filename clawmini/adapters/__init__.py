"""Doors on chat platforms. The kit holds all the rules of delivery, and an adapter only translates."""
