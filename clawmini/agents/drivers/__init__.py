"""One small driver for each agent CLI."""

from clawmini.agents.drivers.base import Driver
from clawmini.agents.drivers.claude import Claude
from clawmini.agents.drivers.codex import Codex
from clawmini.agents.drivers.gemini import Gemini
from clawmini.agents.drivers.opencode import Opencode
from clawmini.agents.drivers.pi import Pi

__all__ = ["DRIVERS", "Driver"]

DRIVERS: dict[str, Driver] = {driver.name: driver for driver in (Claude(), Codex(), Gemini(), Opencode(), Pi())}
