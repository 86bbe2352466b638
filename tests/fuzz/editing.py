"""What holds for a settings file in either format."""

from clawmini.config import documents
from clawmini.core.errors import SettingsError
from tests.fuzz.oracles import check_message

_NEW = {"a b": [1, "#é: //"], "c": {}}


def _keys(value, key=()):
    for name, member in value.items() if isinstance(value, dict) else ():
        yield (*key, name)
        yield from _keys(member, (*key, name))


def _member(data, key):
    for name in key:
        data = data.get(name, documents.REMOVE)
    return data


def parsed(path, data):
    try:
        return documents.parse(path, documents.decode(data))
    except SettingsError as refusal:
        message = str(refusal)
    check_message(message)
    assert message.startswith(str(path))
    return None


def check_edits(document, may_refuse):
    """One key, which the input picks, has a line, and can be set and removed. A new one can be added."""
    keys = list(_keys(document.data)) or [("new",)]
    key = keys[len(document.text) % len(keys)]
    assert ", line " in document.where(key)
    for place, value in ((key, _NEW), (key, documents.REMOVE), ((*key[:-1], "new"), "x")):
        try:
            text = documents.edited(document, place, value)
        except SettingsError:
            assert may_refuse
        else:
            assert _member(documents.parse(document.path, text).data, place) == value
