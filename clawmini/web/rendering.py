"""Templates as pages. Jinja2 is loaded for the first page, so a server that nobody visits does without it."""

import contextlib
import functools
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.core import text
from clawmini.core.errors import Unavailable
from clawmini.service.runtime import Runtime
from clawmini.web import assets

if TYPE_CHECKING:
    from jinja2 import Environment

_FOR_THE_COMMAND_LINE = re.compile(r" \((?:`clawmini [^`]*`|--[a-z-]+)\)")


def for_browsers(refusal: str) -> str:
    """Without the command or the flag that it names in brackets, since the page has a button or a field for that."""
    return _FOR_THE_COMMAND_LINE.sub("", refusal)


def _instant(moment: int | str) -> str:
    return moment if isinstance(moment, str) else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment // 1000))


def _markdown(source: str) -> str:
    from clawmini.web import markdown

    return markdown.as_html(source)


@functools.cache
def _templates() -> "Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["static"] = assets.address
    templates.filters |= {"instant": _instant, "visible": text.visible, "size": text.size, "counted": text.count}
    templates.filters |= {"markdown": _markdown, "harmless": text.harmless, "for_browsers": for_browsers}
    return templates


def render(template: str, /, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def fragment(template: str, /, *, status: int = 200, **values: Any) -> web.Response:
    """A part of a page, or a page that must tell nothing about the workspace."""
    body = render(template, **values).encode(errors="backslashreplace")
    response = web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
    response.headers["Cache-Control"] = "no-store"
    response.enable_compression()
    return response


async def waiting(runtime: Runtime) -> dict[str, str]:
    """The chat of each request that waits for an answer."""
    await runtime.views.catch_up()
    return await runtime.views.pending()


async def page(request: web.Request, template: str, /, *, status: int = 200, **values: Any) -> web.Response:
    """A template that extends layout.html. It is given `request` too."""
    count = 0
    with contextlib.suppress(Unavailable):  # A page can still say what is wrong.
        count = len(await waiting(request.app[RUNTIME]))
    return fragment(template, status=status, request=request, waiting=count, **values)
