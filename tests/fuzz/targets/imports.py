"""The files of the TypeScript clawmini, through a dry run of the import. No file stops it."""

import asyncio
import json

import msgspec

from clawmini.config.workspace import Workspace
from clawmini.service.importing import lines
from clawmini.service.importing.run import run_import
from tests.fuzz.oracles import check_message, may_be_refused, one_file_replaced
from tests.moving_in.test_import import SHAPES, TIME, jsonl

_JOBS = [
    {"id": "a", "message": "hi", "schedule": {"cron": "0 9 * * 1-5"}, "env": {"A": "b"}, "session": {"type": "new"}},
    {"id": "b", "message": "hi", "schedule": {"every": "20m"}, "agentId": "main", "reply": "ok"},
    {"id": "c", "message": "hi", "schedule": {"at": "3000d"}, "createdAt": TIME},
    {"id": "d", "message": "hi", "schedule": {"at": "2099-01-01T09:00:00+01:00"}},
]
_REQUEST = {"id": "A1B", "commandName": "show", "args": ["a"], "state": "Pending", "createdAt": 1700000000000}
FILES = {
    "chats/old/chat.jsonl": jsonl(SHAPES[:-1]),
    "chats/old/settings.json": json.dumps({"defaultAgent": "main", "sessions": {"main": "s-1"}, "jobs": _JOBS}),
    "agents/main/sessions/s-1/settings.json": '{"env": {"SESSION_ID": "abc"}}',
    "tmp/requests/A1B.json": json.dumps({**_REQUEST, "chatId": "old", "agentId": "main", "cwd": "/old/main"}),
    "adapters/discord/state.json": '{"channelChatMap": {"1": "old", "2": {"chatId": null}}}',
}
SEEDS = [f"{name}\n{text}" for name, text in FILES.items()]
_ALWAYS_THERE = {
    "settings.json": '{"timezone": "Europe/Zurich"}',
    "policies.json": '{"policies": {"show": {"command": "cat"}}}',
    "agents/main/settings.json": '{"commands": {"new": "true"}}',
    "chats/old/settings.json": '{"sessions": {"main": "s-1"}}',
}


def workspace_in(folder):
    workspace = Workspace(folder)
    for name, text in _ALWAYS_THERE.items():
        (workspace.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.folder / name).write_text(text)
    return workspace


def prepare(folder):
    workspace = workspace_in(folder)
    options = {"say": print, "on_skip": lambda skip: check_message(str(skip)), "progress": lambda *_: None}

    def run(data):
        with one_file_replaced(workspace.folder, data, FILES) as path:
            counts = path and asyncio.run(run_import(workspace, dry_run=True, **options))
        for line in data.split(b"\n") if path and path.suffix == ".jsonl" else ():
            with may_be_refused():
                if fields := lines.parse(line):
                    msgspec.json.decode(msgspec.json.encode(lines.as_line(fields)))
        return counts

    return run
