"""The tar file inside a backup, with its checksums put right: nothing that is unpacked leads outside."""

import io
import os
import shutil
import tarfile

from clawmini.service.backups import members, wrapping
from tests.fuzz.oracles import may_be_refused

_FOUND = os.stat_result((0o644, *[0] * 9))
_BEGINNING = members.beginning(members.Manifest(1, "1", "2025-01-01T00:00:00Z", "/srv/old", 1), 0)
SEEDS = [
    _BEGINNING
    + members.header(("a",), tarfile.DIRTYPE, _FOUND)
    + members.header(("a", "link"), tarfile.SYMTYPE, _FOUND, target="../b")
    + members.header(("b" + "é" * 60,), tarfile.REGTYPE, _FOUND, 2)
    + b"hi"
    + members.padding(2)
    + members.END
]


def _with_checksums(data):
    for start in range(0, len(data), tarfile.BLOCKSIZE):
        block = data[start : start + tarfile.BLOCKSIZE]
        if block[257:262] == b"ustar":
            block = block[:148] + b"%06o\0 " % (sum(block[:148] + block[156:]) + 256) + block[156:]
        yield block


def prepare(folder):
    root = folder / "restored"

    def run(data):
        shutil.rmtree(root, ignore_errors=True)
        file = io.BytesIO(b"".join(wrapping.wrap(_with_checksums(data), None)))
        with may_be_refused(), wrapping.unwrap(file, None, lambda _: None) as stream:
            members.read(stream, root)
        assert {*folder.iterdir()} <= {root}
        for parent, folders, files in os.walk(root):
            for name in (*folders, *files):
                assert f"{os.path.realpath(os.path.join(parent, name))}/".startswith(f"{root}/")

    return run
