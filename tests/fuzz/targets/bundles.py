"""A bundle from somebody who holds a key. The input is its bytes, or its events, which are then chained and packed."""

import hashlib
import json

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawmini.service.auditing.bundles import checking, layout, signing
from clawmini.store.blobs import digest_of
from tests.formats.stored import VERSION_1
from tests.fuzz.oracles import may_be_refused

_KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
_RULES = b"{}"


def _stories():
    chats = {}
    for line in map(json.loads, (VERSION_1 / "audit-log.jsonl").read_text().splitlines()):
        if line["stream"].startswith("chat:"):
            event = {"type": line["type"], **line["event"]}
            event |= {"rules": digest_of(_RULES)} if event.get("rules") else {}
            told = {"time": 1798189000000, "actor": line["actor"], "event": event, "body": line["content"]}
            chats.setdefault(line["stream"], []).append(json.dumps(told))
    return ["\n".join(lines) for lines in chats.values()]


def members_of(story):
    lines = []
    for written in story.split(b"\n"):
        try:
            envelope = msgspec.json.decode(written, type=dict)
        except (ValueError, RecursionError):
            continue
        line = {"seq": len(lines) + 1, "previous": "", "seal": "", "event": envelope}
        if body := envelope.pop("body", None):
            line["content"] = {"salt": "", "body": body}
            envelope["content"] = digest_of(msgspec.json.encode(line["content"]))
        envelope.setdefault("v", 1)
        lines.append(msgspec.json.encode(line))
    chats = (layout.ChatListing("main", len(lines), ""),)
    manifest = layout.Manifest(layout.KIND, 1, "", "Europe/Zurich", signing.as_line(_KEY.public_key()), chats)
    return {
        layout.MANIFEST: msgspec.json.encode(manifest),
        layout.blob_name(digest_of(_RULES)): _RULES,
        layout.piece_name("main", 1): b"\n".join(lines),
    }


def packed(members):
    return b"".join(layout.member(name, data) for name, data in members.items())


SEEDS = [*_stories(), packed(members_of(_stories()[-1].encode()))]


def prepare(folder):
    path = folder / "bundle.tar"

    def run(data):
        body = packed(members_of(data)) if data.startswith(b"{") else data
        path.write_bytes(body + layout.trailer(_KEY.sign(layout.statement(hashlib.sha256(body).hexdigest()))))
        with may_be_refused(), checking.opened(path) as bundle:
            bundle.verify(None, lambda *_: None)
            return msgspec.json.encode(list(bundle.steps(None, None, None, 0)))

    return run
