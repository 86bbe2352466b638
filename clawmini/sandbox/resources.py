"""Limits on an agent's memory and number of processes, where the system offers them."""

from clawmini.config.access import Access


def inside(access: Access, argv: list[str]) -> list[str]:
    return argv


def outside(access: Access, argv: list[str]) -> list[str]:
    return argv
