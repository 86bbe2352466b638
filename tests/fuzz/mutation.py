"""Changes that mutating bytes would hardly hit on: another JSON value in a member's place, and a piece many times."""

import json
import re

_LONG = 60_000
_VALUES = [None, True, 0, -1, 0.5, 2**63, 10**400, 1e308, float("nan"), [], {}, [[]], [None], [""], {"": ""}, {"a": {}}]
_VALUES += ["", " ", "\0", "\ud800", "é\n", "a" * 300, "9" * 5000, "..", "/", "~x", "*", "{", "[::", "$A", "²", "9e99d"]
_OBJECT = re.compile(rb"^\{.*\}$", re.MULTILINE)


def _places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, member in members:
        yield value, name
        yield from _places(member)


def _with_another_value(line, random):
    whole = json.loads(line)
    places = list(_places(whole))
    (parent, name), (other_parent, other_name) = random.choice(places), random.choice(places)
    other, odd, old = json.loads(json.dumps(other_parent[other_name])), random.choice(_VALUES), parent[name]
    spliced = old[: (at := random.randint(0, len(old)))] + str(odd) + old[at:] if isinstance(old, str) else [old]
    if random.random() < 0.8:
        parent[name] = random.choice([odd, odd, other, spliced])
    elif isinstance(parent, dict) and random.random() < 0.6:
        parent[str(random.choice([odd, other_name]))] = parent.pop(name)
    else:
        del parent[name]
    return json.dumps(whole).encode()


def restructured(data, random):
    """None if the input has no line of JSON."""
    try:
        line = random.choice(list(_OBJECT.finditer(data)))
        return data[: line.start()] + _with_another_value(line[0], random) + data[line.end() :]
    except (IndexError, ValueError, RecursionError):
        return None


def stretched(data, random):
    """Work that grows faster than its input shows only on a long one."""
    start = random.randrange(len(data))
    piece = data[start : start + random.choice([1, 1, 2, 3, 5, 12, 40])]
    return data[:start] + piece * (_LONG // len(piece)) + (data[start:] if random.random() < 0.7 else b"")
