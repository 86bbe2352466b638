"""The agent CLIs that have a driver. Settings and commands need the names, and must not load the drivers for them."""

from typing import Literal, get_args

DriverName = Literal["claude", "codex", "gemini", "opencode", "pi"]
DRIVER_NAMES: tuple[DriverName, ...] = get_args(DriverName)
