"""What all events are made of."""

from typing import Literal

from msgspec import Struct

ActionOutcome = Literal["succeeded", "failed", "unknown"]


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Actor(Stored, frozen=True):
    """Who caused an event. The door fills this in; nothing in a message can."""

    kind: Literal["user", "agent", "system"]
    door: str
    id: str | None = None


class Restrictions(Stored, frozen=True):
    """`no_filing` forbids requests and jobs. With `tools`, a driver gives its CLI no others."""

    read_only: bool = False
    no_filing: bool = False
    tools: tuple[str, ...] | None = None


class SubagentRef(Stored, frozen=True):
    """Marks an event as a subagent's. `turn` is the chat's own turn from which this work descends."""

    id: str
    turn: int


class Event(Stored, frozen=True, tag=True):
    pass
