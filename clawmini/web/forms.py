"""What a handler of a form needs. app.js sends each form itself, so a refusal leaves all that was typed in place."""

import contextlib
from collections.abc import Iterator
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from clawmini.api.http import answer, bytes_of
from clawmini.core import limits
from clawmini.core.errors import Refused


class Mistake(Refused):
    """A refusal that the page shows at one field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextlib.contextmanager
def about(field: str) -> Iterator[None]:
    """Blame this field for whatever is refused in the block."""
    try:
        yield
    except Mistake:
        raise
    except Refused as refusal:
        raise Mistake(field, str(refusal)) from refusal


async def read(request: web.Request, most: int = limits.MIB) -> MultiDict[str]:
    """The form's fields, with plain line ends. Read them with `get(name, "")`: an unticked box is not sent."""
    try:
        given = (await bytes_of(request, most, "Send less at once.")).decode()
        fields = parse_qsl(given, keep_blank_values=True, errors="strict", max_num_fields=limits.WEB_FORM_FIELDS)
    except ValueError:
        raise Refused("The form did not arrive as a browser sends it. Load the page again.") from None
    return MultiDict((name, value.replace("\r\n", "\n")) for name, value in fields)


def done(message: str = "", to: str | None = None) -> web.Response:
    """The browser loads `to`, or else the same page again, and shows the message there."""
    return answer({"message": message, "to": to})


def shown(html: str, message: str = "") -> web.Response:
    """The page stays as it is, but for the element that the form names in `data-into`."""
    return answer({"message": message, "html": html.encode(errors="backslashreplace").decode()})
