"""A fake CLI in the real sandbox. Each message is Python for it to run, with words at hand for what Claude prints."""

import json

_PROGRAM = """#!/usr/bin/env python3
import json, os, subprocess, sys, time, uuid
from pathlib import Path

def after(flag):
    return sys.argv[sys.argv.index(flag) + 1] if flag in sys.argv else None

def put(**line):
    print(json.dumps(line), flush=True)

def init(session=None):
    put(type="system", subtype="init", session_id=session or resumed or str(uuid.uuid4()), model="its-own")

def delta(text):
    put(type="stream_event", event={"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}})

def result(text, **more):
    put(type="result", subtype="success", result=text, **more)

def answer(text, **more):
    init()
    result(text, **more)

def refuse(status):
    answer("No.", is_error=True, api_error_status=status)

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)

name, resumed = Path(sys.argv[0]).name, after("--resume")
with open("calls", "a") as calls:
    print(json.dumps({"name": name, "resumed": resumed, "argv": sys.argv[1:], "env": dict(os.environ)}), file=calls)
exec(sys.stdin.read())
"""
KEY = "a-dummy-key-for-the-tests"


def install(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(_PROGRAM)
    (folder / name).chmod(0o755)
    return folder / name


class FakeAgent:
    def __init__(self, claw, chat, **settings):
        self.claw, self.chat = claw, chat
        self.directory = claw.root / chat
        self.settings = {"driver": "claude", "env": {"ANTHROPIC_API_KEY": KEY}}
        self.configure(**settings)

    def configure(self, **settings):
        self.settings |= settings
        self.claw.write(f".clawmini/agents/{self.chat}/settings.json", self.settings)
        self.claw.write(f".clawmini/chats/{self.chat}/settings.json", {"defaultAgent": self.chat})

    def send(self, code, **fields):
        return self.claw.send(code, self.chat, **fields)

    def reply(self, code):
        return self.claw.reply(code, self.chat)

    @property
    def calls(self):
        return [json.loads(line) for line in (self.directory / "calls").read_text().splitlines()]

    def events(self, kind):
        return [entry["event"] for entry in self.claw.events(kind, self.chat)]

    def linked(self):
        return [event["externalId"] for event in self.events("SessionLinked")]
