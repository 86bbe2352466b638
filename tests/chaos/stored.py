"""The log, read from Redis and the archive by the documented format alone, with none of the product's code."""

import collections
import functools
import gzip
import json
from typing import NamedTuple

import redis

from tests.support.processes import eventually


class Event(NamedTuple):
    stream: str
    seq: int
    type: str
    fields: dict
    actor: dict
    content: dict

    def __str__(self):
        return f"{self.stream}/{self.seq}"


def _event(stream, seq, envelope, content):
    envelope, body = json.loads(envelope), json.loads(content)["body"] if content else {}
    return Event(stream, int(seq), envelope["event"]["type"], envelope["event"], envelope["actor"], body)


@functools.cache
def _archived(path, _version):
    rows = (line.split(b"\t") for line in gzip.decompress(path.read_bytes()).splitlines()[2:])
    return [_event(json.loads(stream), seq, envelope, content) for _, stream, seq, _, _, envelope, content in rows]


def _read(world):
    """Redis in one step, and then the archive, which has an event before Redis gives it up."""
    claw = world.claw
    try:
        with world.redis.client() as client, client.pipeline() as at_once:
            streams = [key.decode().removeprefix(claw.key("")) for key in client.scan_iter(count=5000, _type="stream")]
            streams = sorted({stream for stream in streams if stream.startswith(("chat:", "adapter:"))})
            for stream in streams:
                at_once.xrange(claw.key(stream))
            events = [
                _event(stream, number.partition(b"-")[0], fields[b"event"], fields.get(b"content"))
                for stream, entries in zip(streams, at_once.execute(), strict=True)
                for number, fields in entries
            ]
        for path in (claw.workspace.state / "archive").glob("[0-9]*.gz"):
            events += _archived(path, path.stat().st_ino)
    except (redis.RedisError, FileNotFoundError):
        return None
    return Stored(sorted({event[:2]: event for event in events}.values(), key=lambda event: event[:2]))


class Stored:
    """`turns` has the events of each turn by its stream and number, and `requests` those of each request by its id."""

    def __init__(self, events):
        self.events = events
        self._by_type = collections.defaultdict(list)
        self.turns, self.requests = collections.defaultdict(list), collections.defaultdict(list)
        for event in events:
            self._by_type[event.type].append(event)
            if event.type in ("TurnQueued", "TurnStarted", "TurnEnded", "TurnDropped"):
                self.turns[event.stream, event.fields["turn"]].append(event)
            elif event.type.startswith(("Request", "Action")):
                self.requests[event.fields["request"]].append(event)

    @staticmethod
    def read(world):
        return eventually(lambda: _read(world), seconds=90)

    def of(self, kind):
        return self._by_type[kind]

    def is_holding(self, worker):
        """Whether a turn, an action or an adapter is this worker's."""
        holders = {event.stream: event for event in self.of("AdapterStarted")}
        claims = [story[-1] for story in (*self.turns.values(), *self.requests.values())]
        return any(claim.fields.get("worker") == worker for claim in (*holders.values(), *claims))


def raw_views(world):
    """Each view as Redis has it, and whether the projectors have come to the end of the feed."""
    claw, prefix = world.claw, world.claw.key("view:")
    with world.redis.client() as client:
        end = client.xinfo_stream(claw.key("feed"))["last-generated-id"].partition(b"-")[0]
        views = {}
        for key in client.keys(f"{prefix}*"):
            readers = {b"hash": client.hgetall, b"zset": lambda key: client.zrange(key, 0, -1, withscores=True)}
            views[key.decode().removeprefix(prefix)] = readers.get(client.type(key), client.get)(key)
        return views, end if views.pop("position", b"").rpartition(b" ")[2] == end else None
