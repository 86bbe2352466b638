"""The fields that real commands print with --json. Many have no type that they could be read from."""

import json
import tempfile

_CALENDAR = """BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:tea
DTSTART:20300131T090000Z
DTEND:20300131T100000Z
SUMMARY:Tea
END:VEVENT
END:VCALENDAR
"""
# A command, and its arguments. Each may rely on those before it.
_COMMANDS = (
    ("messages send", "date"),
    ("jobs add", "tea --at 2100-01-31T09:00 -r Tea"),
    ("jobs list", ""),
    ("secrets list", ""),
    ("chats list", ""),
    ("agents list", ""),
    ("environments list", ""),
    ("policies list", ""),
    ("permissions list", ""),
    ("permissions check", "ls"),
    ("requests list", ""),
    ("routines list", ""),
    ("skills list", ""),
    ("subagents profiles", ""),
    ("tokens create", "script"),
    ("tokens list", ""),
    ("usage", ""),
    ("calendar add", "home --ics home.ics --agent none"),
    ("calendar status", ""),
    ("calendar list", "--from 2030-01-31"),
    ("integrations list", ""),
    ("audit key", ""),
    ("audit verify", ""),
    ("audit what-if", "--policies .clawmini/policies.json"),
    ("audit export", "-o chats.tar"),
    ("audit rebuild", ""),
    ("backup", "-o all.backup"),
    ("backup verify", "all.backup"),
    ("backup schedule", ""),
    ("import", "--dry-run"),
)
_MAPS = ("env",)  # Their keys are data.


def _fields(value):
    if isinstance(value, list):
        return {path for item in value for path in _fields(item)}
    members = value.items() if isinstance(value, dict) else ()
    inner = {f"{key}.{path}" for key, member in members if key not in _MAPS for path in _fields(member)}
    return inner | {key for key, _ in members}


def surface(claw):
    """`claw` is a new workspace that is running."""
    claw.write("home.ics", _CALENDAR)
    claw.write("main/note.txt", "A note.")
    claw.ask("promote-file --file f=note.txt -- {{f}}")
    claw.run("secrets", "set", "SHOP_KEY", "--host", "example.com", "--agent", "main", stdin="not-a-real-key")
    claw.write(".clawmini/chats/old/chat.jsonl", "A line that an import skips.\n")
    found = {"json clawmini doctor": _fields(claw.json("doctor", code=None))}
    for command, arguments in _COMMANDS:
        found[f"json clawmini {command}"] = _fields(claw.json(*command.split(), *arguments.split()))
    for command in ("history", "actions", "jobs list", "requests list"):
        found[f"json clawmini-lite {command}"] = _fields(json.loads(claw.reply(f"clawmini-lite {command} --json")))
    for command, arguments in (("audit log", "--kind MessageReceived"), ("messages tail", "")):
        lines = claw.run(*command.split(), *arguments.split(), "--json").stdout.splitlines()
        found[f"json clawmini {command}"] = _fields(list(map(json.loads, lines)))
    with tempfile.TemporaryDirectory() as empty:
        return {**found, "json clawmini restore": _fields(claw.json("restore", "all.backup", empty))}
