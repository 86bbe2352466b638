"""Keeping a server's memory free of what its libraries would load only because it happens to be installed."""

import gc
import importlib
import sys

_UNUSED_EXTRAS = {"structlog": "rich", "redis": "cryptography"}
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # At Python's 700, a tenth of a start goes into looking for cycles.


def import_libraries() -> None:
    """Call this before anything imports them."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for library, extra in _UNUSED_EXTRAS.items():
        if extra not in sys.modules:
            sys.modules[extra] = None  # type: ignore[assignment]  # An import of it now fails, as both expect.
            try:
                importlib.import_module(library)
            finally:
                del sys.modules[extra]
