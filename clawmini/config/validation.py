"""Holding a document against its schema, with findings that name the file, the place and the fix."""

import difflib
import json
import re
import types
import typing
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec

from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.schema import SAFETY_KEYS, Section, check_member
from clawmini.core.errors import SettingsError

Schema = TypeVar("Schema")

ALWAYS_ALLOWED = ("$schema", "$comment")
_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if close := suggestion(word, choices):
        return f"Did you mean {close!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none yet."


@cache
def _fields(schema: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(schema)}


def _shape_for(value: Any, schema: Any) -> Any:
    """The member of a union, with its annotations taken off, that an object or a list would be read as."""
    origin = typing.get_origin(schema)
    if origin is typing.Annotated:
        return _shape_for(value, typing.get_args(schema)[0])
    if origin in (typing.Union, types.UnionType):
        return next(filter(None, (_shape_for(value, member) for member in typing.get_args(schema))), None)
    if isinstance(value, dict):
        is_struct = isinstance(schema, type) and issubclass(schema, msgspec.Struct)
        return schema if origin is dict or is_struct else None
    return schema if origin is list and isinstance(value, list) else None


def _walk(value: Any, schema: Any, key: KeyPath, unknown: Callable[[KeyPath, list[str]], None]) -> list[Any]:
    """Every (key, value, schema) in the document, with members before what holds them."""
    members: list[Any] = []
    shape = _shape_for(value, schema)
    if typing.get_origin(shape):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            members += _walk(member, typing.get_args(shape)[-1], (*key, name), unknown)
    elif shape:
        for name, member in value.items():
            if name in _fields(shape):
                members += _walk(member, _fields(shape)[name], (*key, name), unknown)
            elif name not in ALWAYS_ALLOWED:
                unknown((*key, name), list(_fields(shape)))
    return [*members, (key, value, schema)]


def _explain(error: msgspec.ValidationError, value: Any, schema: Any) -> str:
    message = str(error).split(" - at ")[0]
    if found := re.fullmatch(r"Object missing required field `(.+)`", message):
        return f"the key {found[1]!r} is missing. Add it."
    if found := re.fullmatch(r"Expected `(.+)`, got `(.+)`", message):
        wanted = " or ".join(_WORDS.get(name, name) for name in found[1].split(" | ") if name != "null")
        hint = ", without quotes" if isinstance(value, str) and re.fullmatch(r"true|false|[\d.]+", value) else ""
        return f"found {json.dumps(value, ensure_ascii=False, default=str)[:60]}. Write {wanted} here{hint}."
    for choice in (schema, *typing.get_args(schema)):  # It may be optional.
        if typing.get_origin(choice) is typing.Literal:
            return f"{value!r} is not allowed here. {did_you_mean(str(value), typing.get_args(choice))}"
    if found := re.fullmatch(r"Expected `\w+` ([<>])= ([\d.]+)", message):
        return f"found {value}. Write {float(found[2]):g} or {'more' if found[1] == '>' else 'less'} here."
    if value == "" and "length" in message:
        return "this is empty. Fill it in."
    return f"{message.replace('`', '').rstrip('.')}."


def validate(document: Document, schema: type[Schema], warn: Callable[[str], None] | None) -> Schema:
    """Read the document as `schema`.

    An unknown key goes to `warn`. It is an error where there is none, and where it looks like a slip for a safety
    key or is one in the wrong place.
    """

    def unknown(key: KeyPath, known: list[str]) -> None:
        name = str(key[-1])
        meant = suggestion(name, SAFETY_KEYS, cutoff=0.75)
        fix = f"{meant!r} belongs {SAFETY_KEYS[meant]}." if meant and meant not in known else did_you_mean(name, known)
        if re.match(r"(deny|denied|block|disallow)", name) and any(other.startswith("allow") for other in known):
            fix = "There is no list of denials: all that is not allowed is blocked. Remove it."
        finding = f"{document.where(key)}: this key is unknown. {fix}"
        if warn is None or meant or key[-2:-1] == ("budget",):
            raise SettingsError(finding)
        warn(finding)

    members = _walk(document.data, schema, (), unknown)
    try:
        converted = msgspec.convert(document.data, schema)
    except msgspec.ValidationError as whole:
        for key, value, member_schema in members:
            try:
                msgspec.convert(value, member_schema)
            except msgspec.ValidationError as error:
                raise document.error(key, _explain(error, value, member_schema)) from None
        raise document.error((), _explain(whole, document.data, schema)) from None
    for key, value, member_schema in members:
        shape = _shape_for(value, member_schema)
        if shape and not typing.get_origin(shape) and issubclass(shape, Section):
            for name in value.keys() & _fields(shape):
                try:
                    check_member(name, value[name])
                except ValueError as error:
                    raise document.error((*key, name), f"{error}.") from None
    return converted
