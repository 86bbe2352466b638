"""`clawmini audit export` and `key`, and what `verify` and `replay` do with a bundle."""

import base64
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli import completions
from clawmini_cli.client import Client, CutOff
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.showing import Json
from clawmini_cli.output import json_option, say, show_json, warn
from clawmini_cli.progress import progress_bar

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_KEY_FILE_BYTES = 4096


def _public_key(given: str) -> "Ed25519PublicKey":
    from clawmini.config.documents import decode
    from clawmini.service.auditing.bundles.signing import parse_public_key

    try:
        return parse_public_key(given)
    except Refused:  # The key itself comes first, so that no file which came with a bundle can stand in for it.
        if not os.path.exists(given):
            raise
    with open(given, "rb") as file:
        return parse_public_key(decode(file.read(_KEY_FILE_BYTES)))


def verify(path: Path, public_key: str | None, as_json: bool) -> int:
    import msgspec

    from clawmini.service.auditing.bundles.checking import opened

    if public_key is None:
        raise click.UsageError(
            "A bundle is checked with its maker's key. Give --public-key what their `clawmini audit key` prints."
        )
    key = _public_key(public_key)
    try:
        with opened(path) as bundle, progress_bar("Verifying") as report:
            proof = bundle.verify(key, report)
    except Refused as refusal:
        if as_json:
            show_json({"ok": False, "error": str(refusal)})
        raise
    if as_json:
        show_json(msgspec.to_builtins(proof))
        return 0
    held = f"{text.count(proof.events, 'event')} and {text.count(proof.files, 'stored file')}"
    say(f"The bundle is intact, and was signed with that key: {held}, of {', '.join(proof.chats)}.")
    say(f"It was exported at {text.visible(proof.created_at)}.")
    if proof.erased:
        say(f"The content of {text.count(proof.erased, 'event')} had been erased.")
    if proof.lost:
        say(f"The loss of {text.count(proof.lost, 'event')} had been accepted.")
    return 0


def steps(path: Path, public_key: str | None, chat: str | None, since: str | None, until: str | None) -> Iterator[Json]:
    """The whole bundle is verified before the first."""
    from clawmini.service.auditing.bundles.checking import opened

    key = _public_key(public_key) if public_key else None
    with opened(path) as bundle:
        with progress_bar("Verifying") as report:
            bundle.verify(key, report)
        if key is None:
            warn("Warning: anyone could have made this bundle. To prove who did, give --public-key.")
        yield from bundle.steps(chat, since, until, time.time_ns() // 1_000_000)


def _download(client: Client, chats: tuple[str, ...], file: BinaryIO) -> Json:
    with progress_bar("Exporting") as report:
        for line in client.lines("POST", "/api/audit/export", {"chats": chats}):
            if "result" in line:
                return {**line["result"], "bytes": file.tell()}
            file.write(base64.b64decode(line["data"]))
            report(line["done"], line["total"])
    raise CutOff


@click.command()
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file to write, such as chats.tar.",
)
@click.option(
    "-c",
    "--chat",
    multiple=True,
    shell_complete=completions.chats,
    metavar="ID",
    help="A chat to put in. Repeatable.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
def export(out: Path, chat: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Write a signed bundle of the chosen chats, or of all, with their stored files. It is not encrypted."""
    if out.is_dir() or not out.parent.is_dir():
        raise Refused(f"{out} is a directory, or lies in one that does not exist. Name a file, such as chats.tar.")
    if os.path.lexists(out) and not (force and (out.is_file() or out.is_symlink())):
        raise Refused(f"{out} exists. Choose another name, or replace a plain file with --force.")
    client = AuditClient()
    descriptor, partial = tempfile.mkstemp(dir=out.parent, prefix=".partial-")
    try:
        with open(descriptor, "wb") as file:
            result = _download(client, chat, file)
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, out)
    finally:
        Path(partial).unlink(missing_ok=True)
    if as_json:
        show_json({"file": str(out), **result})
        return
    held = f"{text.count(result['events'], 'event')} of {', '.join(result['chats'])}"
    say(f"Wrote {out}: {held}, {text.size(result['bytes'])}. To check it anywhere:")
    say(f"  clawmini audit verify --bundle {text.quote(str(out))} --public-key {result['publicKey']}")


@click.command()
@click.option("--pem", is_flag=True, help="Print it in the form that openssl reads.")
@json_option
def key(pem: bool, as_json: bool) -> None:
    """Print the public key that this workspace's bundles are checked with."""
    found = AuditClient().get("/api/audit/key")
    if as_json:
        show_json(found)
    else:
        say(found["pem"].rstrip() if pem else found["publicKey"])
