"""`clawmini import`, on workspaces as the TypeScript clawmini leaves them."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc

import pytest

from clawmini.core import limits
from clawmini.service.importing.run import run_import

OLD_ROOT = "/home/someone/old place"
TIME = "2025-03-04T05:06:07.089Z"
SHAPES = [
    {"role": "user", "content": "from the very first version"},
    {"role": "log", "content": "an old reply\n", "command": "gemini", "stdout": "x", "stderr": "", "exitCode": 0},
    {"role": "log", "content": "suppressed", "command": "gemini", "level": "verbose"},
    {"role": "log", "content": "retrying", "command": "retry-delay"},
    {"role": "legacy_log", "content": "mid-turn", "source": "router", "command": "clawmini-lite log", "files": ["a"]},
    {"role": "log", "content": "ID: A1B", "source": "router", "command": "policy-request"},
    {"id": "u1", "role": "user", "content": "/approve A1B héllo 🙂", "sessionId": "default", "turnId": "t1"},
    {"id": "c1", "role": "command", "content": "hi", "messageId": "m", "command": "sh", "cwd": "/x", "exitCode": 3},
    {"id": "t1", "role": "tool", "content": "{}", "name": "read", "payload": {"path": ["a", 1, None]}},
    {
        "id": "p1",
        "role": "policy",
        "content": "?",
        "requestId": "A1B",
        "commandName": "x",
        "args": [],
        "status": "pending",
    },
    {"id": "s1", "role": "system", "content": "tick", "event": "cron", "jobId": "daily"},
    {"id": "s2", "role": "subagent_status", "content": "done", "subagentId": "scout", "status": "completed"},
    {"id": "a1", "role": "agent", "content": "long " * 10_000, "files": ["main/report.json"], "extra": True},
]

_KILLED_AFTER_ONE_BATCH = """
import asyncio, os
from clawmini.config.workspace import find_workspace
from clawmini.service.importing.run import run_import
die = lambda *_: os.kill(os.getpid(), 9)
asyncio.run(run_import(find_workspace(), dry_run=False, say=print, on_skip=print, progress=die))
"""


def jsonl(lines):
    return "".join(json.dumps({**line, "timestamp": TIME}) + "\n" for line in lines)


def said(*texts):
    return jsonl({"role": "user", "content": text} for text in texts)


def old_chat(claw, name, transcript="", **settings):
    claw.write(f".clawmini/chats/{name}/settings.json", {"defaultAgent": "main", **settings})
    return claw.write(f".clawmini/chats/{name}/chat.jsonl", transcript)


def old_request(claw, name, **fields):
    request = {"id": name, "commandName": "show", "args": [], "state": "Pending", "createdAt": 1700000000000}
    claw.write(f".clawmini/tmp/requests/{name}.json", {**request, "chatId": "asks", "agentId": "main", **fields})


def files_of(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def contents(claw, chat):
    return [line["content"] for line in claw.transcript(chat)]


async def imported(claw):
    skips = []
    counts = await run_import(claw.workspace, dry_run=False, say=print, on_skip=skips.append, progress=lambda *_: None)
    return counts, skips


@pytest.fixture
def old(shared):
    """The shared workspace. Each test's old files go afterwards, so that the next one's counts are its own."""
    yield shared
    for folder in [*shared.workspace.chats.iterdir(), *shared.workspace.staging.glob("requests")]:
        if folder.name != "main":
            shutil.rmtree(folder)


def test_a_dry_run_changes_nothing_and_foretells_the_import(stopped):
    old_chat(stopped, "asks", said("one", "two") + "{broken\n", sessions={"main": "s-1"})
    stopped.add_policy("show", "cat")
    stopped.write(".clawmini/tmp/snapshots/f_01.txt", "x")
    old_request(stopped, "AAA", fileMappings={"f": f"{OLD_ROOT}/.clawmini/tmp/snapshots/f_01.txt"})
    stopped.write(".clawmini/adapters/discord/state.json", {"channelChatMap": {"1": "asks", "2": {"chatId": None}}})
    before = files_of(stopped.root)

    foretold = stopped.json("import", "--dry-run")
    assert files_of(stopped.root) == before
    done = stopped.json("import")

    assert {**foretold, "dryRun": False, "notes": done["notes"]} == done
    assert [done[name] for name in ("chats", "lines", "sessions", "requests", "channels")] == [1, 2, 1, 1, 2]
    assert [(skip["file"], skip["line"]) for skip in done["skips"]] == [(".clawmini/chats/asks/chat.jsonl", 3)]
    assert files_of(stopped.root).items() >= before.items()
    assert not stopped.workspace.redis_socket.exists()
    assert "Nothing new to import." in stopped.run("import").stdout
    [read] = stopped.up().events("ChannelMapRead")
    assert read["event"]["channels"] == {"1": {"chat": "asks"}, "2": {}}


async def test_every_shape_comes_back_as_it_was_and_nothing_runs(old):
    old_chat(old, "shapes", jsonl(SHAPES))
    assert any("clawmini import" in warning for warning in old.api("GET", "/api/status")["warnings"])

    counts, skips = await imported(old)

    assert (counts.lines, skips) == (len(SHAPES), [])
    assert not any("clawmini import" in warning for warning in old.api("GET", "/api/status")["warnings"])
    lines = [json.loads(line) for line in old.run("messages", "tail", "-c", "shapes", "--json").stdout.splitlines()]
    for shape, line in zip((shape for shape in SHAPES if "subagentId" not in shape), lines, strict=True):
        expected = {
            **shape,
            "timestamp": TIME,
            "role": shape["role"].replace("log", "legacy_log", shape["role"] == "log"),
        }
        assert line.get("originalId") == expected.pop("id", None)
        assert {name: line[name] for name in expected} == expected
    events = old.events(chat="shapes")
    assert {event["type"] for event in events} == {"ChatCreated", "LineImported", "TranscriptImported"}
    assert SHAPES[-2] in [event["content"]["fields"] for event in events if event["content"]]
    assert "first version" not in json.dumps([event["event"] for event in events])
    assert min(event["time"] for event in events) > TIME
    assert "[AGENT] an old reply" in old.run("messages", "tail", "-c", "shapes").stdout
    history = old.reply("clawmini-lite history --limit 20", "shapes")
    assert [text in history for text in ("first version", "an old reply", "mid-turn", "suppressed")] == [1, 1, 1, 0]


async def test_bad_lines_are_named_and_the_rest_is_kept(old, monkeypatch):
    monkeypatch.setattr(limits, "IMPORTED_LINE_BYTES", 1000)
    monkeypatch.setenv("SOME_API_KEY", "hunter2-hunter2")
    lines = [
        b'\xef\xbb\xbf{"role": "user", "content": "marked", "timestamp": "2025-01-01T00:00:00.000Z"}\r',
        b"",
        b"[1]",
        b'{"role": "wizard", "content": "x"}',
        b'{"role": "user", "content": 5}',
        b'{"role": "user", "content": "half \\ud83d, bad \xff", "timestamp": "soon"}',
        b'{"role": "user", "content": "%b"}' % (b"x" * 3000),
        b'{"role": "tool", "payload": %b%b}' % (b"[" * 200, b"]" * 200),
        b'\0\0{"role": "agent", "content": "key hunter2-hunter2"}',
        b'{"role": "user", "content": "cut o',
    ]
    path = old_chat(old, "messy", b"\n".join(lines))

    counts, skips = await imported(old)

    assert ([skip.line for skip in skips], counts.failed) == ([3, 4, 5, 7, 8, 10], 0)
    assert contents(old, "messy") == ["marked", "half �, bad �", "key [secret]"]
    assert {line["timestamp"] for line in old.transcript("messy")} == {"2025-01-01T00:00:00.000Z"}
    with path.open("ab") as file:
        file.write(b'ff"}\n')
    assert (await imported(old))[1] == []
    assert contents(old, "messy")[3:] == ["cut off"]


async def test_it_resumes_after_a_kill_among_new_messages_and_when_the_file_has_grown(old):
    numbers = [str(number) for number in range(700)]
    path = old_chat(old, "long", said(*numbers))
    killed = subprocess.run([sys.executable, "-c", _KILLED_AFTER_ONE_BATCH], cwd=old.root, env=old.env, check=False)
    assert (killed.returncode, contents(old, "long")) == (-9, numbers[:500])
    old.send("/pending", "long")
    with path.open("a") as file:
        file.write(said("later"))

    assert (await imported(old))[0].lines == 201
    assert (await imported(old))[0].lines == 0

    assert [line["content"] for line in old.transcript("long") if "imported" in line] == [*numbers, "later"]
    path.write_text(said("edited", *numbers))
    assert "has changed" in old.run("import", code=1).stdout
    assert len(old.events("LineImported", "long")) == 701


async def test_memory_does_not_grow_with_the_transcript(old):
    old_chat(old, "huge", said("x" * 20_000) * 1500)
    tracemalloc.start()
    try:
        counts = await run_import(old.workspace, dry_run=True, say=print, on_skip=print, progress=lambda *_: None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert counts.lines == 1500
    assert peak < 8 * limits.MIB


async def test_sessions_go_on_unless_the_chat_has_begun_a_newer_one(old):
    for session in ("default", "s-now", "s-before", "s-unrelated"):
        old.write(f".clawmini/agents/main/sessions/{session}/settings.json", {"env": {"SESSION_ID": f"ext-{session}"}})
    old_chat(
        old, "resumed", jsonl([{"role": "user", "content": "x", "sessionId": "s-before"}]), sessions={"main": "s-now"}
    )
    old_chat(old, "plain", said("x"), sessions={"ghost": "s-now"})
    old_chat(old, "moved-on", said("x"), sessions={"main": "s-now"})
    old.send("/new", "moved-on")

    counts, skips = await imported(old)

    assert (counts.sessions, ["ghost" in skip.reason for skip in skips]) == (4, [True])
    asked = [
        ("resumed", None),
        ("resumed", "s-before"),
        ("resumed", "s-unrelated"),
        ("plain", None),
        ("moved-on", None),
    ]
    found = [old.reply('echo "[$SESSION_ID]"', chat, session=session) for chat, session in asked]
    assert found == ["[ext-s-now]", "[ext-s-before]", "[]", "[ext-default]", "[]"]
    old.send("/new", "resumed")
    assert (await imported(old))[0].sessions == 0
    assert old.reply('echo "[$SESSION_ID]"', "resumed") == "[]"


async def test_a_request_is_pinned_to_todays_policy_and_waits_for_an_answer(old):
    old_chat(old, "asks")
    old.add_policy("show", "cat", "-n", autoApprove=True)
    old.write("main/sub/keep", "")
    snapshots = old.write(".clawmini/tmp/snapshots/good_01.txt", "as it was").parent
    (snapshots / "link_01.txt").symlink_to(private := old.write("private.txt", "private"))
    os.mkfifo(snapshots / "fifo_01.txt")
    then = f"{OLD_ROOT}/.clawmini/tmp/snapshots"
    old_request(old, "YES", args=["{{f}}"], fileMappings={"f": f"{then}/good_01.txt"}, cwd=f"{OLD_ROOT}/main/sub")
    bad_files = [f"{then}/link_01.txt", f"{then}/fifo_01.txt", f"{then}/gone", f"{then}/../../../private.txt", private]
    bad = [{"fileMappings": {"f": str(path)}} for path in bad_files]
    bad += [{"cwd": "/etc"}, {"commandName": "gone"}, {"chatId": "../x"}, {"state": "Approved"}, {"args": 5}]
    for number, fields in enumerate(bad):
        old_request(old, f"N{number:02}", **fields)

    counts, skips = await imported(old)

    assert (counts.requests, len(skips)) == (1, len(bad))
    [card] = old.transcript("asks")
    assert f"Directory: '{old.root}/main/sub'" in card["content"]
    assert old.request(card["requestId"])["status"] == "pending"
    assert old.approve(card["requestId"])["outcome"]["stdout"].split() == ["1", "as", "it", "was"]
    old.settle("asks")
    old.api("DELETE", "/api/chats/asks")
    old.api("POST", "/api/chats", {"id": "asks"}, 201)
    assert (await imported(old))[0].requests == 0


async def test_jobs_go_on_with_their_next_slot_and_timeouts_are_dropped(old):
    schedules = {
        "daily": {"cron": "0 9 * * *"},
        "poll": {"every": "4h"},
        "later": {"at": "2099-01-01T00:00:00.000Z"},
        "raw": {"at": "3650d"},
        "overdue": {"at": TIME},
        "raw-overdue": {"at": "20m"},
        "never-ran": {"every": "30s"},
        "broken": {"cron": "soon"},
        "__session_timeout__default": {"at": "2099-01-01T00:00:00.000Z"},
    }
    fields = {"message": "touch fired", "createdAt": TIME, "env": {"MODE": "quick"}, "session": {"type": "new"}}
    old_chat(old, "timed", jobs=[*({"id": name, "schedule": when, **fields} for name, when in schedules.items()), 5])

    counts, skips = await imported(old)

    assert (counts.jobs, counts.dropped_timeouts, len(skips)) == (4, 1, 5)
    listed = {job["id"]: job for job in old.api("GET", "/api/chats/timed/cron")}
    assert list(listed) == ["daily", "poll", "later", "raw"]
    assert listed["poll"].items() >= {**fields, "schedule": {"every": "4h"}, "catchUp": "skip"}.items()
    assert listed["raw"]["schedule"] == {"at": "2035-03-02T05:06:07.089Z"}
    old.api("DELETE", "/api/chats/timed/cron/daily")
    assert (await imported(old))[0].jobs == 0
    assert old.events("JobFired") == []
