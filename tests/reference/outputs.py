"""The fields that real commands print with --json. Many have no type that they could be read from."""

import json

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
)


def _fields(value):
    return {key for item in (value if isinstance(value, list) else [value]) for key in item}


def surface(claw):
    """`claw` is a new workspace that is running."""
    claw.write("home.ics", _CALENDAR)
    claw.write("main/note.txt", "A note.")
    claw.ask("promote-file --file f=note.txt -- {{f}}")
    found = {}
    for command, arguments in _COMMANDS:
        found[f"json clawmini {command}"] = _fields(claw.json(*command.split(), *arguments.split()))
    for command in ("history", "actions", "jobs list", "requests list"):
        found[f"json clawmini-lite {command}"] = _fields(json.loads(claw.reply(f"clawmini-lite {command} --json")))
    lines = claw.run("audit", "log", "--kind", "MessageReceived", "--json").stdout.splitlines()
    return {**found, "json clawmini audit log": _fields(json.loads(lines[0]))}
