"""Adapters. A `channel` and a `message` are the platform's own ids, and a `position` is one in the feed."""

from typing import Literal

from clawmini.core.events.base import Event, Stored

DeliveryOutcome = Literal["delivered", "unknown", "unsent", "refused", "dropped", "skipped", "held"]


class Binding(Stored, frozen=True):
    """What a channel is for. With no `require_mention` of its own, the adapter's setting holds."""

    chat: str | None = None
    require_mention: bool | None = None
    threads_disabled: bool = False


class AdapterStarted(Event, frozen=True):
    """From here on, this worker alone delivers, and this user alone is heard."""

    worker: str
    user: str = ""


class AdapterFailed(Event, frozen=True):
    """The adapter cannot work. After a `permanent` failure it waits to be restarted.

    Content: the cause and the fix.
    """

    permanent: bool


class AdapterConnected(Event, frozen=True):
    """The adapter has reached its platform."""


class AdapterRemoved(Event, frozen=True):
    """Its settings were found to be gone."""


class ChannelBound(Event, frozen=True):
    """From now on the channel shows this chat."""

    channel: str
    chat: str


class FiltersChanged(Event, frozen=True):
    """The user showed or hid kinds of message."""

    filters: dict[str, bool]


class ChannelMapRead(Event, frozen=True):
    """The adapter's state.json, as it was found. What differs from the reading before takes effect."""

    channels: dict[str, Binding]
    filters: dict[str, bool]


class MessageHeard(Event, frozen=True):
    """A message came in.

    `stored` is the event that the message became. One that is not `in_history` cannot be fetched again.
    """

    channel: str
    message: str
    stored: str = ""
    in_history: bool = True


class NoticeQueued(Event, frozen=True):
    """Something that this adapter alone is to show: its content, or a request's card. No channel means direct.

    Or it is the event `held`, which quiet hours have kept back until now.

    Content: what the adapter is to say.
    """

    channel: str = ""
    request: str = ""
    held: str = ""


class DeliveryStarted(Event, frozen=True):
    """The claim on one piece of what the event `source` is shown as."""

    position: int
    source: str
    piece: int
    channel: str


class DeliveryEnded(Event, frozen=True):
    """One piece was tried.

    `last` closes the source's last piece, and `request` is set where this piece is that request's card. A piece that is
    "delivered" or "dropped" is done with. After any other outcome it is tried again, but for "skipped": the source
    could not be made into posts, and none of the rest is shown. A source that is "held" waits for the end of
    quiet hours.

    Content: why it was refused.
    """

    position: int
    source: str
    piece: int
    channel: str
    outcome: DeliveryOutcome
    message: str = ""
    last: bool = False
    request: str = ""


class CardUpdated(Event, frozen=True):
    """A request's card was brought up to date."""

    request: str
    closed: bool


class PositionReached(Event, frozen=True):
    """Nothing up to here is left to deliver."""

    position: int
