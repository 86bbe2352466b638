"""Backing up a workspace that is at work, and going on from that elsewhere."""

import os
import stat
import tarfile
import tracemalloc

import pytest

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.streams import adapter_stream
from clawmini.service.backups.gathering import Gathering
from clawmini.service.backups.making import make_backup
from clawmini.service.backups.restoring import restore_backup, verify_backup
from clawmini.service.runtime import wall_clock
from clawmini.service.scheduling.job_definitions import Definition, When
from clawmini.service.scheduling.jobs import Jobs
from clawmini.service.standalone import standalone
from tests.support.installation import Installation
from tests.support.processes import eventually, kill


def quietly(*_):
    pass


async def backed_up(claw, out, *excluded):
    return await make_backup(claw.workspace, out, None, excluded, print, quietly)


@pytest.fixture
def elsewhere(tmp_path):
    installation = Installation(tmp_path / "another place")
    yield installation
    installation.close()


async def test_a_restore_has_everything_and_repeats_nothing(stopped, elsewhere, tmp_path):
    claw, out, ran = stopped, tmp_path / "backup.tar.gz", tmp_path / "ran"
    claw.add_policy("mark", "touch", str(ran))
    claw.add_agent("busy")
    claw.write(".clawmini/adapters/discord/state.json", {})
    claw.serve("api,turns")
    scheduler = claw.serve("scheduler")
    claw.reply("echo remembered > MEMORY.md; chmod 750 MEMORY.md; echo login > ~/token; seq 20000")
    approved, pending = claw.ask("mark"), claw.ask("mark")
    claw.api("POST", f"/api/requests/{approved}/approve", {})
    claw.send("touch started; sleep 600", "busy", wait=False)
    claw.send("touch queued", "busy", wait=False)
    eventually((claw.root / "busy/started").exists)
    kill(scheduler)
    async with standalone(claw.workspace, print) as runtime:
        for event in (e.AdapterStarted("worker"), e.PositionReached(1), e.MessageHeard("7", "100")):
            await runtime.journal.decide(
                adapter_stream("discord"), runtime.actor, lambda it, event=event: it.emit(event)
            )
        runtime.clock = lambda: wall_clock() - 86_400_000
        for name, when in (("once", When(at="2h")), ("hourly", When(every="1h"))):
            await Jobs(runtime, "busy", runtime.actor).add(Definition(name, when, "touch fired"))
    before = claw.transcript()

    made = claw.json("backup", "--out", out)
    claw.send("/stop", "busy")
    said = elsewhere.run("restore", out).stdout

    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    with tarfile.open(out) as tar:
        assert sum(member.isreg() for member in tar) == made["files"] + 1
    assert "2 turns, 1 request, 2 overdue jobs" in said
    assert "is not empty" in elsewhere.run("restore", out, code=1).stderr
    elsewhere.up()
    assert [line["id"] for line in elsewhere.transcript()[: len(before)]] == [line["id"] for line in before]
    assert elsewhere.reply("cat MEMORY.md ~/token; stat -c %a MEMORY.md").split() == ["remembered", "login", "750"]
    assert elsewhere.reply("ls", "busy").split() == ["hello.txt", "started"]
    [job] = elsewhere.api("GET", "/api/chats/busy/cron")
    assert (job["id"], job["lastResult"], job["missed"]) == ("hourly", "missed", 24)
    assert "restored from a backup" in elsewhere.transcript("busy", "system")[0]["content"]
    assert [elsewhere.request(name)["status"] for name in (approved, pending)] == ["cancelled", "pending"]
    assert not ran.exists()
    assert elsewhere.approve(pending)["status"] == "succeeded"
    assert ran.exists()
    assert elsewhere.json("audit", "verify")["ok"]
    async with standalone(elsewhere.workspace, print) as runtime:
        adapter = await runtime.journal.state(adapter_stream("discord"))
    assert (adapter.marks, adapter.position > made["events"]) == ({}, True)
    assert (elsewhere.folder / "adapters/discord/state.json").exists()


async def test_an_encrypted_copy_lives_beside_the_original_on_one_redis(
    stopped, elsewhere, outside_redis, tmp_path, monkeypatch
):
    out, passphrase = tmp_path / "backup.enc", stopped.write("passphrase", b"\xef\xbb\xbfopen sesame\r\n")
    stopped.env["CLAWMINI_REDIS_URL"] = elsewhere.env["CLAWMINI_REDIS_URL"] = outside_redis.url
    stopped.up().reply("echo before")
    stopped.run("backup", "--out", out, "--passphrase-file", passphrase)
    stopped.reply("echo original")

    assert "needs a passphrase" in elsewhere.run("restore", out, code=1).stderr
    monkeypatch.setenv("CLAWMINI_REDIS_URL", "unix:///nowhere")
    with pytest.raises(Refused, match="Redis cannot be used"):
        await restore_backup(out, elsewhere.root, "open sesame", print, quietly)
    assert os.listdir(elsewhere.root) == []
    monkeypatch.setenv("CLAWMINI_REDIS_URL", outside_redis.url)
    await restore_backup(out, elsewhere.root, "open sesame", print, quietly)

    elsewhere.up().reply("echo copy")
    replies = [[line["content"] for line in claw.transcript(role="agent")] for claw in (stopped, elsewhere)]
    assert replies == [["before", "original"], ["before", "copy"]]


async def test_what_an_agent_plants_is_not_followed_and_blocks_nothing(stopped, elsewhere, tmp_path):
    home, out = stopped.root / "main", stopped.root / ".clawmini/backup.tar.gz"
    private = stopped.write("../private/key", "not the agent's")
    stopped.write("main/notes/today", "kept")
    stopped.write("main/node_modules/big", "excluded")
    stopped.write(".clawmini/homes/main/" + os.fsdecode(b"caf\xe9"), "a name that is not UTF-8")
    stopped.write("main/" + "d/" * 110 + "deep", "")
    for name, target in {"out": private.parent, "up": "../..", "loop": "loop", "whole": home / "notes"}.items():
        (home / name).symlink_to(target)
    (stopped.workspace.homes / "main/out").symlink_to(private)
    os.mkfifo(home / "fifo")
    with (home / "hollow").open("wb") as file:
        file.truncate(1 << 40)
    stopped.workspace.commands.symlink_to(stopped.write("../dotfiles/hello.md", "the user's own").parent)

    first, made = [await backed_up(stopped, out, "node_modules") for _ in range(2)]
    await restore_backup(out, elsewhere.root, None, print, quietly)

    assert first.files == made.files
    left_out = [
        ".clawmini/homes/main/out",
        "main/" + "d/" * 99 + "d",
        "main/fifo",
        "main/hollow",
        "main/out",
        "main/up",
    ]
    assert [remark.path for remark in made.remarks] == left_out
    assert sorted(os.listdir(elsewhere.root / "main")) == [".agents", "d", "hello.txt", "loop", "notes", "whole"]
    assert (elsewhere.root / "main/whole/today").resolve() == elsewhere.root / "main/notes/today"
    assert os.listdir(os.fsencode(elsewhere.workspace.homes / "main")) == [b"caf\xe9"]
    assert not elsewhere.workspace.commands.is_symlink()
    assert (elsewhere.workspace.commands / "hello.md").read_text() == "the user's own"
    for place, finding in ((home / "x", "An agent"), (home / "out/x", "An agent"), (private, "not a backup")):
        with pytest.raises(Refused, match=finding):
            await backed_up(stopped, place)


def test_files_that_vanish_shrink_or_are_huge_leave_a_whole_tar_in_flat_memory(stopped, tmp_path):
    large, gone = stopped.write("main/a-large", b"x" * 40 * limits.MIB), stopped.write("main/b-gone", "")
    remarks = []
    tracemalloc.start()
    with (tmp_path / "tar").open("wb") as file:
        for piece in Gathering(stopped.workspace, tmp_path, (), lambda *remark: remarks.append(remark[0])).pieces():
            if file.write(piece) == limits.MIB and gone.exists():
                gone.unlink()
                os.truncate(large, 30 * limits.MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    with tarfile.open(tmp_path / "tar") as tar:
        assert tar.getnames()[-2:] == ["workspace/main/a-large", "workspace/main/hello.txt"]
    assert remarks == ["main/a-large"]
    assert peak < 8 * limits.MIB


async def test_a_damaged_log_does_not_replace_a_good_backup(claw, tmp_path):
    claw.reply("seq 20000")
    await backed_up(claw, out := tmp_path / "backup")
    good = out.read_bytes()
    next(claw.workspace.state.glob("blobs/*/*")).write_text("changed")

    with pytest.raises(Refused, match="damaged"):
        await backed_up(claw, out)

    assert out.read_bytes() == good
    assert (await verify_backup(out, None, quietly)).events > 0
