"""Make docs/openapi.json from the user API's routes: `python -m tests.openapi.document`."""

import itertools
import json
import re
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, get_args

import msgspec
from aiohttp import web

from clawmini.api import user
from clawmini.core.state import RequestStatus
from clawmini.web.admission import is_for_readers
from tests.openapi.reading import Handler

FILE = Path(__file__).parents[2] / "docs" / "openapi.json"

_CHOICE = re.compile(r"\(\?P<(\w+)>([\w|-]+)\)")
_PARAMETERS = {
    "chat": {"type": "string", "pattern": "^[A-Za-z0-9_-]+$"},
    "agent": {"type": "string", "pattern": "^[A-Za-z0-9_]+(-[A-Za-z0-9_]+)*$"},
    "digest": {"type": "string", "pattern": "^[0-9a-f]{64}$"},
    "status": {"type": "string", "enum": ["all", *get_args(RequestStatus)], "default": "pending"},
}
_STREAMS = {
    "server_sent": ("text/event-stream", "Server-sent events, until the caller hangs up."),
    "json_lines": ("application/x-ndjson", "One JSON object on each line. A late failure is a last line with `error`."),
}


class Error(TypedDict):
    """`error` names the cause and the fix."""

    error: str
    code: str


class Line(TypedDict):
    """A line of a transcript. Each role adds keys of its own."""

    id: str
    role: Literal["user", "agent", "command", "system", "tool", "policy", "subagent_status", "legacy_log"]
    content: str
    timestamp: str
    turnId: NotRequired[str]
    sessionId: NotRequired[str]


# Answers that their handler's source does not show, or shows only as a dict.
_ANSWERS = {
    "GET /api/chats/{chat}": list[Line],
    "GET /api/subagents/{id}/tail": list[Line],
}
_FILES = {"GET /api/blobs/{digest}"}


def routes():
    """Each method and path with its handler. A choice of words in a path counts as a path for each."""
    app = web.Application()
    user.mount(app)
    for route in app.router.routes():
        pattern = route.resource.get_info().get("pattern")
        choices = dict(_CHOICE.findall(pattern.pattern)) if pattern else {}
        for words in itertools.product(*(choice.split("|") for choice in choices.values())):
            path = route.resource.canonical
            for name, word in zip(choices, words, strict=True):
                path = path.replace(f"{{{name}}}", word)
            if route.method != "HEAD":
                yield route.method, path, route.handler


def _short_name(found):
    return found[1].title().replace("_", "") + found[2]


class _Schemas:
    """msgspec names its schemas well only if it sees all types at once, so each is filled in at the end."""

    def __init__(self):
        self._wanted = []

    def of(self, kind):
        self._wanted.append((kind, schema := {}))
        return schema

    def components(self):
        kinds, places = zip(*self._wanted, strict=True)
        schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
        # Types of one name get their modules' whole paths, which would change with every move of a folder.
        written = re.sub(r"clawmini(?:\.\w+)*\.(\w+)\.([A-Z]\w*)", _short_name, json.dumps([schemas, components]))
        count, (schemas, components) = len(components), json.loads(written)
        assert len(components) == count, "Two types have the same name, in modules of the same name."
        for place, schema in zip(places, schemas, strict=True):
            place.update(schema)
        return dict(sorted(components.items()))


def _responses(route, handler, schemas):
    answers = [(200, _ANSWERS[route])] if route in _ANSWERS else handler.answers()
    responses = {}
    for status in sorted({status for status, _ in answers}):
        shapes = [schemas.of(kind) for one, kind in answers if one == status]
        schema = shapes[0] if len(shapes) == 1 else {"anyOf": shapes}
        responses[str(status)] = {"description": "Done.", "content": {"application/json": {"schema": schema}}}
    raw = [stream for name, stream in _STREAMS.items() if handler.calls_to(name)]
    for kind, description in [*raw, *[("application/octet-stream", "The bytes.")] * (route in _FILES)]:
        responses.setdefault("200", {"description": description, "content": {}})["content"][kind] = {}
    assert responses, f"The answer of {route} cannot be read from its handler. Add it to _ANSWERS."
    refusal = {"$ref": "#/components/responses/Refusal"}
    return {**responses, "4XX": refusal, "503": refusal}


def _operation(method, path, function, schemas):
    handler = Handler(function)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _PARAMETERS.get(name, {"type": "string"})}
        for name in re.findall(r"{(\w+)}", path)
    ]
    query = sorted(handler.query().items())
    parameters += [{"name": name, "in": "query", "schema": _PARAMETERS.get(name, schema)} for name, schema in query]
    if "Last-Event-ID" in (call.args[0].value for call in handler.calls_to("request.headers.get")):
        parameters.append({"name": "Last-Event-ID", "in": "header", "schema": {"type": "string"}})
    operation: dict[str, Any] = {
        "operationId": "_".join([method.lower(), *re.findall(r"\w+", path.replace("{", "by_"))[1:]]),
        "tags": [path.split("/")[2]],
        "x-read-only-token": is_for_readers(method, path),
        "parameters": parameters,
    }
    if kind := handler.body():
        is_needed = any(field.required for field in msgspec.structs.fields(kind))
        content = {"application/json": {"schema": schemas.of(kind)}}
        operation["requestBody"] = {"required": is_needed, "content": content}
    return {**operation, "responses": _responses(f"{method} {path}", handler, schemas)}


def document():
    schemas, paths = _Schemas(), {}
    for method, path, function in sorted(routes(), key=lambda route: (route[1], route[0])):
        paths.setdefault(path, {})[method.lower()] = _operation(method, path, function, schemas)
    refusal = {"description": "Refused.", "content": {"application/json": {"schema": schemas.of(Error)}}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "clawmini's user API",
            "version": "1",
            "description": "The web listener needs a token, and the Unix socket none. api.md explains the routes.",
        },
        "servers": [{"url": "http://127.0.0.1:8080"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refusal": refusal},
            "schemas": schemas.components(),
        },
    }


def _as_text(value, depth=0):
    """An operation's parts and a schema's get a line each, which keeps the file short and its changes readable."""
    if not isinstance(value, dict) or not value or depth == 4:
        return json.dumps(value)
    lines = [f"{'  ' * (depth + 1)}{json.dumps(key)}: {_as_text(item, depth + 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{'  ' * depth}}}"


if __name__ == "__main__":
    FILE.write_text(_as_text(document()) + "\n")
