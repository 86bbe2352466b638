"""Changing the mappings that a state holds, without touching the old one and without letting it grow for ever."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def without(mapping: dict[Key, Value], unwanted: Key) -> dict[Key, Value]:
    return {key: value for key, value in mapping.items() if key != unwanted}


def with_newest(mapping: dict[Key, Value], key: Key, value: Value, most: int) -> dict[Key, Value]:
    return dict([*without(mapping, key).items(), (key, value)][-most:])
