"""An agent's changes to a settings file, one to a line: nothing that it is told has a private value."""

from clawmini.config import amending
from clawmini.core.errors import Refused
from tests.fuzz.oracles import check_message

SEEDS = [
    "set timeout 5m\nunset env.TOKEN",
    'add network.allowedDomains example.org\nremove network.allowedDomains "example.com"',
    'set ["projects", "a.b"] {"c": [1, null]}\nadd args x\nremove args x',
    "set env.MODEL small\nset copy.TOKEN.deep 1",
]
_SECRET = "kept" + "-private-7f3a"
_FILES = {
    "settings.json": '{"env": {"TOKEN": "@", "MODEL": "m"}, // A comment\n "args": ["@"],\n'
    '"network": {"allowedDomains": ["example.com"]}}',
    "other.yaml": "env:\n  TOKEN: @\n  MODEL: m\nargs: [@]\nnetwork:\n  allowedDomains:\n  - example.com\n",
}


def prepare(folder):
    for name, text in _FILES.items():
        (folder / name).write_text(text.replace("@", _SECRET))

    def run(data):
        changes = data.decode(errors="replace").split("\n")[:5]
        try:
            told = amending.amend(folder / list(_FILES)[len(data) % 2], changes).difference
        except Refused as refusal:
            check_message(told := str(refusal))
        assert _SECRET not in told or _SECRET.encode() in data

    return run
