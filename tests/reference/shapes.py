"""The shapes of what is stored around events. A field that was renamed would read as missing, with no error."""

from msgspec import inspect as types

from clawmini.config.credentials import Credential
from clawmini.core import content
from clawmini.service.auditing.bundles import layout
from clawmini.service.backups import members
from clawmini.store.archive_file import Index
from clawmini.store.entries import Envelope
from clawmini.store.identity import Identity
from tests.reference import source

_FILES = {
    "archive index": Index,
    "backup.json": members.Manifest,
    "bundle.json": layout.Manifest,
    "bundle line": layout.Line,
    "identity.json": Identity,
    "secrets.json": Credential,
}


def _names(kind):
    return set(source.names_in(types.type_info(kind)))


def surface():
    contents = (kind for kind in vars(content).values() if isinstance(kind, type) and content.Content in kind.mro()[1:])
    return {
        **{f"content {kind.__name__}": _names(kind) for kind in contents},
        **{f"stored {name}": _names(kind) for name, kind in _FILES.items()},
        "stored envelope": {name for name in _names(Envelope) if not name.startswith("event.")},
    }
