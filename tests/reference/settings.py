"""docs/reference/settings.md and docs/schemas, from the types that the settings are read as."""

import json
import re
from typing import NamedTuple

import msgspec
from msgspec import inspect as types

from clawmini.agents import install
from clawmini.config import access, adapters, integrations, manifest, permissions, schema
from clawmini.config.validation import ALWAYS_ALLOWED
from tests.reference import source

_DURATION = r"^\s*(\d+(\.\d+)?\s*[A-Za-z]*|off)\s*$"


class File(NamedTuple):
    path: str
    struct: type
    explained_in: str


FILES = {
    "settings": File("settings.json", schema.WorkspaceFile, "configuration.md"),
    "agent": File("agents/ID/settings.json", schema.AgentFile, "configuration.md#agents"),
    "chat": File("chats/ID/settings.json", schema.ChatFile, "configuration.md"),
    "policies": File("policies.json", schema.PoliciesFile, "policies.md"),
    "sandbox": File("sandbox.json", access.SandboxFile, "network.md"),
    "permissions": File("permissions.json", permissions.PermissionsFile, "permissions.md"),
    "integrations": File("integrations.json", integrations.IntegrationsFile, "integrations.md#the-file"),
    "skills": File("skills.json", manifest._File, "skills.md"),
    "environment": File("environments/NAME/env.json", schema.EnvironmentFile, "configuration.md#environments"),
    "template": File("templates/NAME/template.json", install.Manifest, "configuration.md#templates"),
    "adapter": File("adapters/NAME/config.json", adapters.AdapterFile, "adapters.md#settings"),
    "channels": File("adapters/NAME/state.json", adapters._StateFile, "adapters.md#settings"),
}


def _default(field):
    if field.required:
        return "Required"
    return (
        f"`{json.dumps(field.default)}`" if isinstance(field.default, str | int | float) and field.default != "" else ""
    )


def _rows(struct, prefix, shown):
    for field in struct.fields:
        key = f"{prefix}.{field.encode_name}".lstrip(".")
        yield f"`{key}`", source.in_words(field.type), _default(field), source.description(struct.cls, field.name)
        for path, kind in source.inside(field.type, key):
            if isinstance(kind, types.StructType) and kind.cls not in shown:
                shown.add(kind.cls)
                yield from _rows(kind, path, shown)


def page():
    shown = {base for file in FILES.values() for base in file.struct.__mro__}
    parts = [
        "# Settings reference",
        f"{source.NOTE} The paths start from `.clawmini/`. In a key, `*` is a name of your\nchoice and `[]` an item of"
        " a list. An object's keys are listed where it first appears.\n[Configuration](../configuration.md#the-format)"
        " explains the format and durations.",
    ]
    for name, file in FILES.items():
        parts += [
            f"## {name.capitalize()}",
            f"`{file.path}`: [explanation](../{file.explained_in}), [JSON Schema](../schemas/{name}.json).",
            source.table(("Key", "Type", "Default", "Meaning"), _rows(types.type_info(file.struct), "", shown)),
        ]
    return source.page(*parts)


def _describe(struct, definitions):
    definition = definitions[struct.cls.__name__]
    definition.pop("description", None)  # A class's docstring is for those who read the code.
    definition["additionalProperties"] = False
    for field in struct.fields:
        member = definition["properties"][field.encode_name]
        member["description"] = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", source.description(struct.cls, field.name))
        if source.is_duration(field.type):
            member["pattern"] = _DURATION
        for _, kind in source.inside(field.type):
            if isinstance(kind, types.StructType):
                _describe(kind, definitions)
    definition["properties"] |= {key: {"type": "string"} for key in ALWAYS_ALLOWED}


def json_schema(file):
    _, definitions = msgspec.json.schema_components([file.struct], ref_template="#/definitions/{name}")
    _describe(types.type_info(file.struct), definitions)
    root = definitions.pop(file.struct.__name__)
    if file.struct is install.Manifest:
        modes = root["properties"]["files"]["additionalProperties"]
        root["additionalProperties"] = modes
    head = {"$schema": "http://json-schema.org/draft-07/schema#"}  # The draft that every editor reads.
    whole = {**head, **root, "title": f"clawmini's {file.path}", "allowTrailingCommas": True, "allowComments": True}
    return json.dumps({**whole, "definitions": definitions}, indent=2) + "\n"


def surface():
    return {f"settings {file.path}": set(source.names_in(types.type_info(file.struct))) for file in FILES.values()}
