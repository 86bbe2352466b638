"""A settings file as people really save it: JSON or YAML, in any usual encoding, with comments that edits keep."""

import codecs
import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawmini.config import jsonc, yaml_text
from clawmini.config.atomic import one_change_at_a_time, write_atomically
from clawmini.config.jsonc import KeyPath
from clawmini.core.errors import SettingsError

REMOVE: Any = object()


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: dict[str, Any]

    def where(self, key: KeyPath) -> str:
        """The file, the line and the key, for a message."""
        if not key:
            return str(self.path)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
        return f"{self.path}, line {self._line(key)}, at {dotted}"

    def error(self, key: KeyPath, message: str) -> SettingsError:
        return SettingsError(f"{self.where(key)}: {message}")

    def _line(self, key: KeyPath) -> int:
        if self.path.suffix == ".json":
            spans = jsonc.parse(self.text)[1]
            while key not in spans:
                key = key[:-1]
            return self.text.count("\n", 0, spans[key].key) + 1
        node, line = yaml_text.engine().compose(self.text), 0
        for part in key:
            if node.id == "mapping":
                members = {name.value: (name, value) for name, value in node.value}
            else:
                members = {index: (item, item) for index, item in enumerate(node.value)}
            if node.id == "scalar" or part not in members:
                break
            line, node = members[part][0].start_mark.line, members[part][1]
        return line + 1


def decode(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16", errors="replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unreadable(path: Path, error: OSError) -> SettingsError:
    return SettingsError(f"{path}: it cannot be read ({error.strerror}). Check the file and its owner.")


def _is_there(path: Path) -> bool:
    """A folder that we may not enter must not pass for one with no settings."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    except OSError as error:
        raise unreadable(path, error) from None
    return True


def locate(path: Path) -> Path | None:
    """The file that stands for `path`: itself, or YAML beside the same name."""
    candidates = (path, path.with_suffix(".yaml"), path.with_suffix(".yml"))
    found = list(filter(_is_there, candidates))
    if len(found) > 1:
        raise SettingsError(f"{found[0]}: {found[1].name} lies beside it, and only one can count. Remove one.")
    return found[0] if found else None


def read(path: Path) -> Document | None:
    try:
        found = locate(path)
        return parse(found, decode(found.read_bytes())) if found else None
    except OSError as error:
        raise unreadable(path, error) from None


def parse(path: Path, text: str) -> Document:
    try:
        data = _parse_json(path, text) if path.suffix == ".json" else _parse_yaml(path, text)
        json.dumps(data, ensure_ascii=False, default=str).encode()
    except (RecursionError, ValueError, TypeError, LookupError, OverflowError, AssertionError):
        raise SettingsError(f"{path}: it is nested too deeply, or holds a value that is not valid. Mend it.") from None
    if not isinstance(data, dict):
        raise SettingsError(f"{path}, line 1: the file must hold one object. For no settings, write {{}}.")
    return Document(path, text, data)


def _parse_json(path: Path, text: str) -> Any:
    try:
        return jsonc.parse(text)[0] if text.strip() else None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" starting at").removesuffix(" at")
        fix = 'Check the commas, the brackets and the "straight double quotes" there.'
        if cause.endswith("twice"):
            fix = "Keep one."
        elif text[error.pos :].startswith("```"):
            fix = "Remove the lines of backticks, which belong to Markdown."
        raise SettingsError(f"{path}, line {error.lineno}, column {error.colno}: {cause}. {fix}") from None


def _parse_yaml(path: Path, text: str) -> Any:
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        return yaml_text.load(text)
    except yaml_text.Unsupported as error:
        raise SettingsError(f"{path}, line {error.line}: {error}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise SettingsError(f"{path}, line {line}: YAML forbids a control character here. Remove it.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "this is not valid YAML"
        raise SettingsError(f"{path}{place}: {cause}. Check the indentation and the quotes there.") from None


def edit(path: Path, changes: dict[KeyPath, Any]) -> None:
    """Set or REMOVE keys, and leave the rest of the file as it was. A missing file is made, a broken one refused."""
    with one_change_at_a_time(path):
        document = read(path) or Document(path, "{}\n", {})
        text = document.text
        for key, value in changes.items():
            text = edited(parse(document.path, text), key, value)
        if text != document.text or not document.path.exists():
            write_atomically(document.path, text.encode())


def edited(document: Document, key: KeyPath, value: Any) -> str:
    editor = jsonc if document.path.suffix == ".json" else yaml_text
    wanted = parent = _plain(document.data)
    depth = 0
    while depth < len(key) - 1 and isinstance(parent.get(key[depth]), dict):
        parent, depth = parent[key[depth]], depth + 1
    if value is REMOVE and (depth < len(key) - 1 or key[-1] not in parent):
        return document.text
    with contextlib.suppress(SettingsError, KeyError):
        if value is REMOVE:
            del parent[key[-1]]
            text: str = editor.remove(document.text, key)
        else:
            for name in reversed(key[depth + 1 :]):
                value = {name: value}
            parent[key[depth]] = value
            text = editor.assign(document.text, key[: depth + 1], value)
        if _plain(parse(document.path, text).data) == _plain(wanted):
            return text
    raise document.error(key, "this cannot be changed without touching other keys, as with an alias. Edit it by hand.")


def _plain(data: Any) -> Any:
    """A copy made of JSON's types, in which no two keys share a value."""
    return json.loads(json.dumps(data, default=str))
