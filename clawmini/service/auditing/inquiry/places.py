"""Events' ids as people type them."""

import re

from clawmini.core.errors import Refused
from clawmini.core.streams import chat_stream, stream_named

_EVENT_ID = re.compile(r"(.+)/([0-9]{1,18})")
_LIKE_A_DATE = re.compile(r"[0-9]+/[0-9]+/[0-9]+")


def is_event_id(typed: str) -> bool:
    return bool(_EVENT_ID.fullmatch(typed.strip())) and not _LIKE_A_DATE.fullmatch(typed.strip())


def place_of(typed: str) -> tuple[str, int]:
    """An event's stream and number. A chat's name will do for its stream."""
    found = _EVENT_ID.fullmatch(typed.strip())
    if found is None:
        raise Refused(f"{typed[:80]!r} is not an event's id. Give one such as chat:main/12 (`clawmini audit log`).")
    return (stream_named(found[1]) or chat_stream(found[1])).name, int(found[2])
