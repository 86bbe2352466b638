"""JSON with comments: it reads what plain JSON reads, and every edit works."""

import contextlib
import json
from pathlib import Path

from tests.fuzz.editing import check_edits, parsed

SEEDS = [
    '{"a": {"b": [1, 2.5e3, null, true], "c": "x\\u00e9\\n//"}, "d": {}}',
    '\ufeff// top\r\n{\r\n  "a": 1, # one\r\n  /* "b": 2, */ "c": [1,],\xa0"d": {"e": "/*",}, // end\r\n}\r\n',
    '{"a": 1, "a": 2}',
    '```json\n{"a": NaN}\n```',
    '{"é": "ü"}'.encode("utf-16"),
]


def run(data):
    if document := parsed(Path("settings.json"), data):
        with contextlib.suppress(json.JSONDecodeError):
            assert json.loads(document.text) == document.data
        check_edits(document, may_refuse=False)


def prepare(folder):
    return run
