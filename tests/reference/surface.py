"""The public surface as the code has it now, and the list of all that it has ever had."""

import inspect
import json
import re
from typing import Any

import msgspec

from clawmini.api.agent import AgentApi
from clawmini_cli import lite
from tests.openapi import document
from tests.openapi.reading import Handler
from tests.reference import commands, events, settings, shapes, source

FILE = source.ROOT / "docs" / "reference" / "surface.txt"
_HEAD = "# What every later version keeps. `scripts/reference` adds to this list, and never removes from it.\n"
_PRIVATE = {"variable CLAW_RUN", "variable CLAWMINI_PYTHON", "route POST /api/agent/browser"}
_VARIABLE = r"CLAW(?:MINI)?_[A-Z_]+"


def _fields(schema, schemas, path, seen=()):
    if name := schema.get("$ref", "").rpartition("/")[2]:
        yield from () if name in seen else _fields(schemas[name], schemas, path, (*seen, name))
    for key, member in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from _fields(member, schemas, f"{path}.{key}", seen)
    for member in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        yield from _fields(member, schemas, path, seen) if isinstance(member, dict) else ()


def _routes():
    described, found = json.loads(document.FILE.read_text()), {}  # Another test holds that file against the routes.
    for path, operations in described["paths"].items():
        for method, operation in operations.items():
            names = {f"?{it['name']}" for it in operation["parameters"] if it["in"] == "query"}
            parts = [("in", operation.get("requestBody", {})), *(("out", it) for it in operation["responses"].values())]
            for way, part in parts:
                schema = part.get("content", {}).get("application/json", {}).get("schema", {})
                names.update(_fields(schema, described["components"]["schemas"], way))
            found[f"route {method.upper()} {path}"] = names
    return found


def _agent_routes():
    found = {}
    for route in (route for route in AgentApi(None).app.router.routes() if route.method != "HEAD"):
        handler = Handler(route.handler)
        names = {f"?{name}" for name in handler.query()}
        for way, kind in (("in", handler.body() or Any), *(("out", kind) for _, kind in handler.answers())):
            schema = msgspec.json.schema(kind)
            names.update(_fields(schema, schema.get("$defs", {}), way))
        found[f"route {route.method} {route.resource.canonical}"] = names
    return found


def _variables():
    ours = rf"{_VARIABLE}|SESSION_ID|ENV_DIR"
    names = {text for text in source.texts(ours) if re.fullmatch(ours, text)}
    for path in (*source.ROOT.glob("compose*.yaml"), *source.ROOT.glob("deploy/*.yaml")):
        names.update(re.findall(rf"\$\{{({_VARIABLE})", path.read_text()))
    return {f"variable {name}": set() for name in names}


def _python():
    found = {f"python clawmini_lite.{name}": set() for name in lite.__all__}
    for name, method in inspect.getmembers(lite.Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            found[f"python clawmini_lite.Client.{name}"] = set(inspect.signature(method).parameters) - {"self"}
    return found


def of_the_code():
    """Each public thing with its members, but for the `json` entries, which only a run shows."""
    found = commands.surface() | settings.surface() | events.surface() | shapes.surface()
    found |= _routes() | _agent_routes() | _variables() | _python()
    return {name: members for name, members in found.items() if name not in _PRIVATE}


def listed():
    lines = (line.partition(":") for line in FILE.read_text().splitlines() if not line.startswith("#"))
    return {name: set(members.split()) for name, _, members in lines}


def lacking(wanted, found):
    """What `wanted` has and `found` does not."""
    whole = [name for name in wanted if name not in found]
    return sorted(whole + [f"{name}: {it}" for name in wanted if name in found for it in wanted[name] - found[name]])


def extended(old, new):
    lines = (" ".join([f"{name}:", *sorted({*old.get(name, ()), *new.get(name, ())})]) for name in sorted(old | new))
    return _HEAD + "\n".join(lines) + "\n"
