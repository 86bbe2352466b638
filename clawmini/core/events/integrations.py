"""Integrations."""

from typing import Literal

from clawmini.core.events.base import Event

Trigger = Literal["first_delegated", "backend_swap_stale"]


class IntegrationEvent(Event, frozen=True):
    integration: str


class ToolsKnown(IntegrationEvent, frozen=True):
    """The user knows these `tools`.

    From now on, any other tool asks. `server` is a digest, and `swapped` says that it was changed by hand.
    """

    server: str
    tools: tuple[str, ...]
    swapped: bool = False


class StarterListApplied(IntegrationEvent, frozen=True):
    """These tools were denied, since the integration had no deny list of the user's."""

    trigger: Trigger
    tools: tuple[str, ...]


class DenyListWaived(IntegrationEvent, frozen=True):
    """The user confirmed an empty deny list. No starter list takes its place again."""


class IntegrationRemoved(IntegrationEvent, frozen=True):
    """The integration was removed, and what was known of it is forgotten."""
