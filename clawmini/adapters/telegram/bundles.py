"""What was sent with one tap and arrives as several updates: an album, or forwards and a comment on them."""

from clawmini.adapters.telegram.updates import Message, Update

ALBUM_SECONDS = 1.0
_COMMENT_SECONDS = 0.2  # A comment comes first and looks like any text, so every text waits this long.
_MOST_PARTS = 10  # As many as an album has.


def bundled(updates: list[Update]) -> list[list[Update]]:
    """This depends on the updates alone, so after a restart the kit knows each bundle again."""
    bundles: list[list[Update]] = []
    for update in updates:
        before = [one.message for one in bundles[-1] if one.message] if bundles else []
        if before and update.message and _belongs(update.message, before):
            bundles[-1].append(update)
        else:
            bundles.append([update])
    return bundles


def seconds_to_wait(last: Message) -> float:
    """For more of its bundle, since nothing says which part is the last."""
    if last.media_group_id or last.forward_origin:
        return ALBUM_SECONDS
    return _COMMENT_SECONDS if _may_be_comment(last) else 0


def _may_be_comment(message: Message) -> bool:
    return bool(message.text) and not (message.text.startswith("/") or message.replied or message.via_bot)


def _belongs(message: Message, before: list[Message]) -> bool:
    first, last = before[0], before[-1]
    if (message.channel, message.sender.id) != (last.channel, last.sender.id):
        return False
    if message.media_group_id and message.media_group_id == last.media_group_id:
        return True
    is_same_tap = message.date - last.date <= 1 and len(before) < _MOST_PARTS
    return is_same_tap and bool(message.forward_origin) and bool(first.forward_origin or _may_be_comment(first))
