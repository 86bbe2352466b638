"""The macOS sandbox."""

from dataclasses import dataclass
from pathlib import Path

from clawmini.core.errors import Refused
from clawmini.sandbox.runner import Launch


@dataclass(frozen=True)
class Walls:
    """`hidden` stays out of sight whatever else is allowed, but for `ours` to read and `home` to write."""

    read: list[Path]
    write: list[Path]
    hidden: list[Path]
    ours: list[Path]
    home: Path
    has_network: bool
    proxy_port: int | None


def launch(argv: list[str], env: dict[str, str], walls: Walls) -> Launch:
    raise Refused("This sandbox needs macOS.")
