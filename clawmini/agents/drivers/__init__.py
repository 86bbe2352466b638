"""One small driver for each agent CLI: the `DRIVER` of the module that has its name."""

from importlib import import_module

from clawmini.agents.drivers.base import Driver
from clawmini.core.driver_names import DRIVER_NAMES

__all__ = ["DRIVERS", "Driver"]

DRIVERS: dict[str, Driver] = {name: import_module(f"{__name__}.{name}").DRIVER for name in DRIVER_NAMES}
