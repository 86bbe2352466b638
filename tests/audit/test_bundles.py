import gzip
import hashlib
import io
import json
import stat
import tarfile
import tracemalloc

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawmini.core.content import File
from clawmini.core.errors import Conflict, Damaged, Refused
from clawmini.service.auditing import audit, erasing
from clawmini.service.auditing.bundles import checking, export, layout, signing
from clawmini.service.auditing.inquiry import replay
from tests.audit.past import USER, quietly
from tests.chats.shared import Chat


async def exported(past):
    return b"".join([data async for data in (await export.prepare(past.runtime, ["main"])).data()])


def verify(past, data, key=None):
    path = past.claw.root / "bundle.tar"
    path.write_bytes(data)
    with checking.opened(path) as bundle:
        return bundle.verify(key or signing.private_key(past.claw.workspace).public_key(), quietly)


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return [(member.name, tar.extractfile(member).read()) for member in tar][:-1]


def signed(past, body):
    """What somebody who holds the key could make."""
    statement = layout.statement(hashlib.sha256(body).hexdigest())
    return body + layout.trailer(signing.private_key(past.claw.workspace).sign(statement))


def packed(found):
    return b"".join(layout.member(name, data) for name, data in found)


async def attach(past, data, said="see this"):
    turn = await past.begin(said, files=(File("main/a", len(data), past.runtime.blobs.put(data)),))
    await past.end(turn)
    return turn


def test_a_bundle_is_checked_and_played_where_there_is_no_workspace(live, tmp_path):
    chat, other = Chat(live), Chat(live)
    other.reply("echo not-for-this-bundle")
    (chat.directory / "note.txt").write_text("the note\n")
    live.approve(live.ask("show --file note=note.txt -- {{note}}", chat.id))
    chat.settle()
    chat.reply("seq 20000")
    out = tmp_path / "chat.tar"

    made = live.json("audit", "export", "--chat", chat.id, "--out", out)

    key = live.api("GET", "/api/audit/key")
    assert live.run("audit", "key").stdout.strip() == key["publicKey"] == made["publicKey"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (out, live.workspace.state / "signing-key.pem")} == {0o600}
    data = out.read_bytes()
    assert b"not-for-this-bundle" not in data
    assert (f"blobs/{hashlib.sha256(b'the note' + bytes([10])).hexdigest()}", b"the note\n") in members(data)
    as_documented = f"clawmini-bundle 1 {hashlib.sha256(data[:-2048]).hexdigest()}".encode()
    serialization.load_pem_public_key(key["pem"].encode()).verify(data[-1536:][:64], as_documented)
    (tmp_path / "key.pem").write_text(key["pem"].replace("\n", "\r\n"), encoding="utf-8-sig")
    proof = live.json("audit", "verify", "--bundle", out, "--public-key", key["publicKey"], cwd=tmp_path)
    assert (proof["ok"], proof["chats"], proof["events"]) == (True, [chat.id], len(live.events(chat=chat.id)))
    played = live.run("audit", "replay", "--bundle", out, "--public-key", "key.pem", "--json", cwd=tmp_path).stdout
    from_the_log = live._call("GET", f"/api/audit/replay?chat={chat.id}")[1]
    assert list(map(json.loads, played.splitlines())) == list(map(json.loads, from_the_log.splitlines()))
    assert "exists" in live.run("audit", "export", "--out", out, code=1).stderr
    assert "no chat 'nobody'" in live.run("audit", "export", "-c", "nobody", "-o", tmp_path / "no.tar", code=1).stderr
    out.write_bytes(data[:-1])
    refused = live.run("audit", "replay", "--bundle", out, cwd=tmp_path, code=1)
    assert (refused.stdout, "cut off" in refused.stderr) == ("", True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chat.tar", "key.pem"]


async def test_no_byte_can_be_changed_cut_or_added(past):
    await attach(past, b"a file")
    data, key = await exported(past), signing.private_key(past.claw.workspace).public_key()
    assert (verify(past, data).events, verify(past, data).files) == (5, 1)
    changed = (data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(0, len(data), 7))
    cut = (data[:at] for at in range(0, len(data), 128))

    for altered in (*changed, *cut, data + b"\0", data + bytes(512), data + data):
        with pytest.raises(Refused, match="is refused"):
            verify(past, altered, key)
    with pytest.raises(Refused, match="not signed with that key"):
        verify(past, data, Ed25519PrivateKey.generate().public_key())
    with pytest.raises(Refused, match="gunzip it first"):
        verify(past, gzip.compress(data))


def with_lines(change):
    def changed(found):
        lines = change([json.loads(line) for line in found[-1][1].splitlines()])
        return [*found[:-1], (found[-1][0], "\n".join(json.dumps(it, separators=",:") for it in lines).encode())]

    return changed


def second(**fields):
    return with_lines(lambda lines: [lines[0], {**lines[1], **fields}, *lines[2:]])


def withheld(why):
    return with_lines(lambda lines: [lines[0], {k: v for k, v in lines[1].items() if k != "content"} | why, *lines[2:]])


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda found: [found[0], ("../outside", b"x"), *found[1:]], "'../outside' in it leads outside"),
        (lambda found: [*found, ("/tmp/outside", b"x")], "leads outside"),
        (lambda found: [*found, ("extra", b"x")], "'extra' has no place"),
        (lambda found: [found[0], found[2]], "lacks the stored file"),
        (lambda found: [found[0], (found[1][0], b"another"), found[2]], "stored file .* was changed"),
        (lambda found: [*found[:2], (found[2][0], b"[" * 10**5)], "holds JSON that no bundle has"),
        (with_lines(lambda lines: [lines[0], *lines[2:]]), "chat:main/2: missing"),
        (with_lines(lambda lines: [lines[1], lines[0], *lines[2:]]), "out of order"),
        (with_lines(lambda lines: lines[:-1]), "cut off"),
        (second(content={"salt": "", "body": {"text": "x"}}), "content of event chat:main/2"),
        (second(previous="0"), "does not follow"),
        (withheld({"withheld": "erased"}), "no erasure explains"),
        (withheld({"withheld": "lost"}), "its content is missing"),
    ],
)
async def test_a_good_signature_does_not_excuse_a_bad_bundle(past, change, error):
    await attach(past, b"a file")
    found = members(await exported(past))
    assert verify(past, signed(past, packed(with_lines(list)(found)))).ok

    with pytest.raises(Refused, match=error):
        verify(past, signed(past, packed(change(found))))


async def test_a_link_or_a_size_that_the_file_cannot_hold_is_refused(past):
    await attach(past, b"a file")
    manifest, link = packed(members(await exported(past))[:1]), tarfile.TarInfo(layout.blob_name("0" * 64))
    link.type, link.linkname = tarfile.SYMTYPE, "elsewhere"

    for header, error in (
        (link.tobuf(tarfile.USTAR_FORMAT), "not a bundle as clawmini writes them"),
        (layout.header(layout.blob_name("0" * 64), 2**32), "cut off"),
        (layout.header(layout.piece_name("main", 1), 2**32), "too large"),
    ):
        with pytest.raises(Refused, match=error):
            verify(past, signed(past, manifest + header))


async def test_erased_events_travel_without_their_content_and_verify(past):
    secret = await attach(past, b"secret file", "secret words")
    await past.end(await past.begin("long " * 20_000))
    unfinished = (await export.prepare(past.runtime, ["main"])).data()
    await anext(unfinished)
    await erasing.erase_events(past.runtime, USER, [f"main/{secret}"], quietly)

    data = await exported(past)

    assert b"secret" not in data
    assert verify(past, data).erased == 1
    with checking.opened(past.claw.root / "bundle.tar") as bundle:
        bundle.verify(None, quietly)
        steps = list(bundle.steps(None, "main/2", "main/6", past.now))
    assert steps == [step async for step in await replay.steps(past.runtime, "main", "main/2", "main/6")]
    assert (steps[0]["erased"], len(steps[-1]["text"])) == (True, 99_999)
    with pytest.raises(Conflict, match="erased during the export"):
        [data async for data in unfinished]


async def test_damage_is_never_signed_until_its_loss_is_accepted(past):
    await attach(past, b"a file")
    await past.end(await past.begin())
    past.runtime.blobs.path(hashlib.sha256(b"a file").hexdigest()).unlink()
    await past.runtime.redis.call("XDEL", past.runtime.redis.key("chat:main"), "7-0")
    with pytest.raises(Damaged, match="chat:main/2: its stored file"):
        await exported(past)

    await audit.accept_loss(past.runtime, USER, None, quietly)

    assert verify(past, await exported(past)).lost == 2


async def test_neither_writing_nor_checking_holds_a_bundle_in_memory(past):
    await attach(past, bytes(24 << 20))
    for number in range(30):
        await past.end(await past.begin(f"{number} " + "x" * 800_000))
    key, path = signing.private_key(past.claw.workspace).public_key(), past.claw.root / "large.tar"
    tracemalloc.start()
    try:
        with path.open("wb") as file:
            async for data in (await export.prepare(past.runtime, [])).data():
                file.write(data)
        with checking.opened(path) as bundle:
            proof = bundle.verify(key, quietly)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert proof.events == 125
    assert peak < path.stat().st_size / 3


def test_a_damaged_key_is_named_and_never_replaced(stopped):
    path = stopped.write(".clawmini/state/signing-key.pem", "oops")

    with pytest.raises(Refused, match=r"signing-key\.pem is damaged"):
        signing.private_key(stopped.workspace)
    assert path.read_text() == "oops"
