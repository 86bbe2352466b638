"""The event loop's own clock, which its timeouts go by."""

import asyncio


def skip_ahead(seconds):
    """Let time pass at once. With a short timeout instead, a stall could trip it before the test is ready."""
    loop = asyncio.get_running_loop()
    before = loop.time
    loop.time = lambda: before() + seconds
