"""The file itself: any change shows, and nothing in it can lead outside."""

import io
import os
import random
import tarfile

import pytest

from clawmini.core.errors import Refused
from clawmini.service.backups import members, wrapping
from clawmini.service.backups.restoring import restore_backup

MANIFEST = members.Manifest(members.FORMAT, "1.0", "2026-01-01T00:00:00.000Z", "/old", 0)


def opened(data, passphrase=None):
    with wrapping.unwrap(io.BytesIO(data), passphrase, lambda _: None) as stream:
        return stream.read()


def member(name, kind=tarfile.REGTYPE, target=""):
    made = tarfile.TarInfo(name)
    made.type, made.linkname = kind, target
    return made.tobuf(tarfile.PAX_FORMAT)


def link(name, target):
    return member(name, tarfile.SYMTYPE, target)


def test_every_changed_missing_or_added_byte_of_a_plain_backup_shows():
    data = b"".join(wrapping.wrap([b"some ", b"text"], None))
    assert opened(data) == b"some text"

    changed = [data[:at] + bytes([data[at] ^ 0x80]) + data[at + 1 :] for at in range(len(data))]
    for spoilt in (*changed, *(data[:at] for at in range(len(data))), data + b"\0", data + data):
        with pytest.raises(Refused):
            opened(spoilt)


def test_an_encrypted_backup_shows_a_cut_between_chunks_and_their_reordering():
    plain = random.Random(1).randbytes(3 * wrapping.CHUNK)
    head, *chunks = wrapping.wrap([plain], "café")
    assert opened(b"".join([head, *chunks]), "cafe\u0301") == plain
    assert plain[:32] not in b"".join(chunks)

    for spoilt in ([], chunks[:2], chunks[:-1], [chunks[0], chunks[2], chunks[1], chunks[3]], [*chunks, b"x"]):
        with pytest.raises(Refused, match="cut off or changed"):
            opened(b"".join([head, *spoilt]), "café")
    with pytest.raises(Refused, match="passphrase is wrong"):
        opened(b"".join([head, *chunks]), "cafe")


@pytest.mark.parametrize(
    ("inside", "finding"),
    [
        ([member("workspace/../escaped")], "leads outside"),
        ([member("/escaped")], "leads outside"),
        ([link("workspace/a", "/")], "leads outside"),
        ([link("workspace/a", "..")], "leads outside"),
        ([link("workspace/a", "."), link("workspace/b", "a/..")], "leads outside"),
        ([link("workspace/a", "."), link("workspace/a/b", "..")], "behind a link"),
        ([link("workspace/a", "b"), member("workspace/a")], "comes twice"),
        ([member("workspace/a", tarfile.LNKTYPE, "../escaped")], "no plain file"),
        ([member("workspace/a", tarfile.FIFOTYPE)], "no plain file"),
        ([member("workspace/a")], "no key"),
    ],
)
async def test_a_backup_with_a_right_digest_and_wrong_members_writes_nothing(tmp_path, inside, finding):
    path = tmp_path / "backup"
    path.write_bytes(b"".join(wrapping.wrap([members.beginning(MANIFEST, 0), *inside, members.END], None)))

    with pytest.raises(Refused, match=finding):
        await restore_backup(path, tmp_path / "new" / "place", None, print, lambda *_: None)

    assert os.listdir(tmp_path) == ["backup"]
