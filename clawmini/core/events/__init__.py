"""Everything that can happen, as it is stored. Names, fields and defaults here are for ever.

Events hold no free text: that is their content (see content.py), which can be erased. A number called `turn`,
`pinned`, `prompts` or `callback` is the sequence number of an earlier event in the same stream.
The docstrings are the text of docs/reference/events.md.

To add one, write its class in the module of its concern. Nothing lists them by hand.
"""

# ruff: noqa: F403

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from msgspec import Struct

from clawmini.core.events.adapters import *
from clawmini.core.events.base import *
from clawmini.core.events.base import Actor, Event
from clawmini.core.events.chats import *
from clawmini.core.events.integrations import *
from clawmini.core.events.jobs import *
from clawmini.core.events.observers import *
from clawmini.core.events.requests import *
from clawmini.core.events.spending import *
from clawmini.core.events.subagents import *
from clawmini.core.events.turns import *
from clawmini.core.events.workspace import *

FORMAT_VERSION = 1


def _kinds_of(family: type[Event]) -> list[type[Event]]:
    """A class that others extend only holds what they share, and is never stored."""
    return [kind for member in family.__subclasses__() for kind in _kinds_of(member)] or [family]


KINDS = tuple(_kinds_of(Event))

# For a field that is decoded: msgspec picks a class by its tag only from a union.
if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = reduce(or_, KINDS)


class Record(Struct, frozen=True):
    """An event in its place in the log. `time` is in milliseconds since the epoch."""

    stream: str
    seq: int
    time: int
    actor: Actor
    event: AnyEvent
    cause: str | None = None

    @property
    def id(self) -> str:
        return event_id(self.stream, self.seq)


def event_id(stream: str, seq: int) -> str:
    return f"{stream}/{seq}"
