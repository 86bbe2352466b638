"""What an adapter is at one moment: who runs it, its channels, what it has heard, and how far it has delivered."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.bounded import with_newest, without

_CARDS_KEPT = 10 * limits.OPEN_REQUESTS
_REMOVAL_UNDONE_WITHIN_MS = 24 * 3600 * 1000  # Settings that come back so soon were only being changed.


class Posted(Struct, frozen=True):
    channel: str
    message: str


class Progress(Struct, frozen=True):
    """The pieces before `piece` of the event at `position` are done with. That one itself `may_have_gone`.

    `channel` is where the last piece was sent, and so where the rest belongs.
    """

    position: int = 0
    piece: int = 0
    may_have_gone: bool = False
    is_incomplete: bool = False
    channel: str = ""


class Adapter(Struct, frozen=True):
    """`position` is the last of the feed that is done with, and None until the first start.

    `marks` has the last message heard in each channel. `failure` and `refusal` number the events that say why the
    adapter is down, and why the last delivery was refused. `skipped` is the last event that it broke on. `shown` has
    the number of each stream's last event that was posted. `held` are the events that wait for the end of quiet hours.
    """

    worker: str = ""
    user: str = ""
    began_at: int = 0
    started_at: int = 0
    removed_at: int = 0
    position: int | None = None
    progress: Progress = Progress()
    shown: dict[str, int] = {}
    channels: dict[str, e.Binding] = {}
    filters: dict[str, bool] = {}
    map_file: e.ChannelMapRead = e.ChannelMapRead({}, {})
    heard: tuple[e.MessageHeard, ...] = ()
    marks: dict[str, str] = {}
    cards: dict[str, Posted] = {}
    is_connected: bool = False
    failure: int = 0
    fails_for_good: bool = False
    refusal: int = 0
    refused_channel: str = ""
    direct_refuses: bool = False
    skipped: str = ""
    held: tuple[str, ...] = ()

    @property
    def reaches_user(self) -> bool:
        return not (self.refusal and self.direct_refuses)

    def has_heard(self, channel: str, message: str) -> bool:
        return any(heard.message == message and heard.channel == channel for heard in self.heard)

    def is_past(self, position: int, record: e.Record) -> bool:
        """The feed is not sealed, so a new position does not make an event new."""
        return position <= (self.position or 0) or record.seq <= self.shown.get(record.stream, 0)

    def may_hold(self, position: int) -> bool:
        """Not what is partly sent."""
        return self.progress.position != position and len(self.held) < limits.HELD_POSTS

    def progress_at(self, position: int) -> Progress:
        return self.progress if self.progress.position == position else Progress(position)

    def chat_in(self, channel: str) -> str | None:
        return self.channels.get(channel, e.Binding()).chat

    def channel_of(self, chat: str) -> str | None:
        return next((channel for channel, binding in self.channels.items() if binding.chat == chat), None)

    def origin_of(self, stored: str) -> Posted | None:
        """The platform's message that became this event."""
        found = (Posted(h.channel, h.message) for h in self.heard if h.stored == stored and h.in_history)
        return next(found, None)


def evolve_adapter(adapter: Adapter, record: e.Record) -> Adapter:
    match event := record.event:
        case e.AdapterStarted():
            return _started(adapter, event, record.time)
        case e.AdapterRemoved():
            return replace(adapter, removed_at=record.time)
        case e.AdapterFailed():
            return replace(adapter, is_connected=False, failure=record.seq, fails_for_good=event.permanent)
        case e.AdapterConnected():
            return replace(adapter, is_connected=True, failure=0, fails_for_good=False)
        case e.ChannelBound():
            binding = replace(adapter.channels.get(event.channel, e.Binding()), chat=event.chat)
            return replace(adapter, channels=_bound(adapter.channels, event.channel, binding), refusal=0)
        case e.FiltersChanged():
            return replace(adapter, filters=event.filters)
        case e.ChannelMapRead():
            return _with_map(adapter, event)
        case e.MessageHeard():
            return _with_heard(adapter, event)
        case e.DeliveryStarted() | e.DeliveryEnded():
            return _with_delivery(adapter, event, record.seq)
        case e.NoticeQueued() if event.held:
            return replace(adapter, held=tuple(source for source in adapter.held if source != event.held))
        case e.CardUpdated() if event.closed:
            return replace(adapter, cards=without(adapter.cards, event.request))
        case e.WorkspaceRestored():  # Catching up from the old marks would hear answers and messages a second time.
            return replace(adapter, began_at=record.time, marks={}, progress=Progress(), held=())
        case e.PositionReached():
            return replace(adapter, position=event.position)
    return adapter


def _started(adapter: Adapter, event: e.AdapterStarted, now: int) -> Adapter:
    if adapter.user not in ("", event.user):  # Nothing more may go to the channels of the user before.
        adapter = Adapter(shown=adapter.shown, filters=adapter.filters, map_file=adapter.map_file)
    if adapter.removed_at and now - adapter.removed_at > _REMOVAL_UNDONE_WITHIN_MS:
        adapter = replace(adapter, began_at=now, position=None, progress=Progress(), marks={}, held=())
    adapter = replace(adapter, user=event.user, began_at=adapter.began_at or now, started_at=now, removed_at=0)
    return replace(adapter, worker=event.worker, is_connected=False, fails_for_good=False, refusal=0, skipped="")


def _bound(channels: dict[str, e.Binding], channel: str, binding: e.Binding) -> dict[str, e.Binding]:
    """A chat has one channel."""
    others = {
        name: replace(other, chat=None) if other.chat == binding.chat else other for name, other in channels.items()
    }
    return with_newest(others, channel, binding, limits.ADAPTER_CHANNELS)


def _with_map(adapter: Adapter, found: e.ChannelMapRead) -> Adapter:
    """Only what was edited counts, so the file does not undo a /chat or a /hide that came after it."""
    before, channels = adapter.map_file, adapter.channels
    for channel in before.channels.keys() - found.channels.keys():
        channels = without(channels, channel)
    for channel, binding in found.channels.items():
        was = before.channels.get(channel, e.Binding())
        if binding != was:
            chat = binding.chat if binding.chat != was.chat else adapter.chat_in(channel)
            channels = _bound(channels, channel, replace(binding, chat=chat))
    filters = {name: on for name, on in adapter.filters.items() if name in found.filters or name not in before.filters}
    filters |= {name: on for name, on in found.filters.items() if before.filters.get(name) != on}
    return replace(adapter, channels=channels, filters=filters, map_file=found)


def _with_heard(adapter: Adapter, heard: e.MessageHeard) -> Adapter:
    """A command from the menu can bind a channel, and catching up must not act on what was said there before."""
    marks = adapter.marks
    if heard.in_history or heard.channel not in marks:
        newest = max(heard.message, marks.get(heard.channel, ""), key=lambda number: (len(number), number))
        marks = with_newest(marks, heard.channel, newest, limits.ADAPTER_CHANNELS)
    return replace(adapter, heard=(*adapter.heard, heard)[-limits.HEARD_MESSAGES :], marks=marks)


def _at(adapter: Adapter, step: e.DeliveryStarted | e.DeliveryEnded, *, may_have_gone: bool) -> Progress:
    is_incomplete = adapter.progress_at(step.position).is_incomplete
    return Progress(step.position, step.piece, may_have_gone, is_incomplete, step.channel)


def _done_with(adapter: Adapter, ended: e.DeliveryEnded) -> Adapter:
    stream, _, seq = ended.source.rpartition("/")
    shown = with_newest(adapter.shown, stream, int(seq), limits.ADAPTER_CHANNELS)
    return replace(adapter, position=ended.position, progress=Progress(), shown=shown)


def _with_delivery(adapter: Adapter, step: e.DeliveryStarted | e.DeliveryEnded, seq: int) -> Adapter:
    if isinstance(step, e.DeliveryStarted):
        return replace(adapter, progress=_at(adapter, step, may_have_gone=True))
    if step.outcome == "skipped":
        return replace(_done_with(adapter, step), skipped=step.source)
    if step.outcome == "held":
        return replace(_done_with(adapter, step), held=(*adapter.held, step.source))
    progress = _at(adapter, step, may_have_gone=step.outcome == "unknown")
    if step.outcome in ("refused", "dropped"):
        is_direct = step.outcome == "dropped"
        adapter = replace(adapter, refusal=seq, refused_channel=step.channel, direct_refuses=is_direct)
    elif step.outcome == "delivered" and adapter.refused_channel in ("", step.channel):
        adapter = replace(adapter, refusal=0)
    if step.outcome not in ("delivered", "dropped"):
        return replace(adapter, progress=progress)
    if step.request and step.message:
        card = Posted(step.channel, step.message)
        adapter = replace(adapter, cards=with_newest(adapter.cards, step.request, card, _CARDS_KEPT))
    if step.last:
        return _done_with(adapter, step)
    is_incomplete = progress.is_incomplete or step.outcome == "dropped"
    return replace(adapter, progress=replace(progress, piece=step.piece + 1, is_incomplete=is_incomplete))
