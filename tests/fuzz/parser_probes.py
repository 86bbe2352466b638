"""Limits that are tried in this process, on the code that reads the input."""

import asyncio
import json
import types
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from clawmini.config import adapters, documents, front_matter
from clawmini.config.source import SettingsSource
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.guard import shell
from clawmini.integrations.calendar import model, parser
from clawmini.integrations.mail.letter import Letter, Writing
from clawmini.integrations.mail.mime import Mail
from clawmini.sandbox.capture import Lines
from clawmini.sandbox.secrets import Secrets
from clawmini.service.auditing.bundles import layout
from clawmini.service.importing.run import run_import
from clawmini.web.markdown import as_html
from tests.fuzz.limit_rig import probe, succeeds
from tests.fuzz.targets import bundles, imports, proxy


@probe("YAML_ALIAS_BYTES", margin=2000, times=1000)
def aliases(rig, size):
    tens = f"a: &a {'x' * 997}\nb: &b [{'*a,' * 100}]\nc: [{'*b,' * (size // 100_000 - 1)}]"
    return size * succeeds(documents.parse, Path("a.yaml"), tens + f"\nd: [{'*a,' * (size % 100_000 // 1000)}]")


@probe("PROFILE_BYTES", times=1000)
def profile(rig, size):
    return size * succeeds(front_matter.read, rig.claw.write("a.md", "---\na: b\n---\n".ljust(size)), "profile")


@probe("INTEGRATIONS", times=100)
def integrations(rig, count):
    with rig.written("integrations.json", {"integrations": {f"a{n}": {"command": "true"} for n in range(count)}}):
        return len(SettingsSource(rig.claw.workspace).current().integrations)


@probe("ADAPTER_CHANNELS", times=100)
def channels(rig, count):
    with rig.written("adapters/discord/state.json", {"channelChatMap": dict.fromkeys(range(count), "main")}):
        return len(adapters.read_channel_map(rig.claw.workspace, "discord").channels)


@probe("COMMAND_BYTES", times=100)
def command_text(rig, size):
    return size * shell.read("a" * size).is_clean


@probe("COMMAND_PARTS", margin=15_000, times=6)
def command_words(rig, count):
    """A word is looked at several times."""
    return count * shell.read("a " * (count - 5)).is_clean


@probe("COMMAND_DEPTH", times=100)
def wrappers(rig, depth):
    return depth * shell.read("env " * depth + "true").is_clean


@probe("AGENT_LINE_BYTES")
def agent_line(rig, size):
    taken = []
    lines = Lines(rig.claw.root, Secrets(), taken.append, keep=False)
    for start in range(0, size, limits.MIB):
        lines.feed(b"x" * min(limits.MIB, size - start))
    lines.finish()
    return len(taken[0] or b"")


@probe("PROXY_HEADER_BYTES", margin=200)
def proxy_head(rig, size):
    sent = f"GET http://{proxy.HOST}/open HTTP/1.1\r\nHost: {proxy.HOST}\r\nA: {'a' * size}\r\n\r\n"
    return size * asyncio.run(proxy.converse(sent.encode(), proxy.OK.encode())).startswith(b"HTTP/1.1 200")


@probe("BUNDLE_PIECE_BYTES", margin=1000, times=2)
def bundle_piece(rig, size):
    members = bundles.members_of(bundles.SEEDS[0].encode().partition(b"\n")[0])
    members[layout.piece_name("main", 1)] = members[layout.piece_name("main", 1)].ljust(size)
    return size * bool(bundles.prepare(rig.claw.root)(bundles.packed(members)))


def _imported(rig, name, content):
    workspace = imports.workspace_in(rig.claw.root.with_name("old"))
    (workspace.folder / name).write_text(content)
    try:
        return asyncio.run(run_import(workspace, dry_run=True, say=print, on_skip=str, progress=lambda *_: None))
    finally:
        (workspace.folder / name).unlink()


@probe("IMPORTED_LINE_BYTES", margin=100, times=8)
def imported_line(rig, size):
    return size * _imported(rig, "chats/old/chat.jsonl", f'{{"role": "user", "content": "{"a" * size}"}}\n').lines


@probe("IMPORTED_ITEMS", times=3, is_count=True)
def imported_jobs(rig, count):
    jobs = [{"id": f"a{n}", "message": "a", "schedule": {"every": "1d"}} for n in range(count)]
    return _imported(rig, "chats/old/settings.json", json.dumps({"jobs": jobs})).jobs


def _mail(data):
    return Mail(data[: limits.MAIL_BYTES], len(data))


@probe("MAIL_BYTES", margin=1000, times=3)
def mail(rig, size):
    return size * _mail(b"Content-Type: image/png\n\n" + (b"a" * 76 + b"\n") * (size // 77)).is_whole


@probe("MAIL_PARTS", margin=2, times=1000)
def mail_parts(rig, count):
    part = b"--b\nContent-Type: image/png\n\n" + b"a" * 200 + b"\n"
    found = _mail(b"Content-Type: multipart/mixed; boundary=b\n\n" + part * count + b"--b--\n")
    return len(found.attachments) * found.is_whole


@probe("MAIL_TEXT_BYTES", times=30)
def mail_text(rig, size):
    return _mail(b"\n" + b"x" * size).text.count("x")


@probe("MAIL_RECIPIENTS", times=1000)
def recipients(rig, count):
    account = types.SimpleNamespace(sender_name="Ann", address="ann@example.com")
    return count * succeeds(Letter, account, Writing([f"a{n}@example.com" for n in range(count)], "a", "b"))


def _events(*events):
    body = "".join(f"BEGIN:VEVENT\nUID:{n}\nDTSTART:20300101T000000Z\n{it}END:VEVENT\n" for n, it in enumerate(events))
    span = model.Span(date(2030, 1, 1), date(2030, 12, 31), ZoneInfo("UTC"))
    try:
        return len(asyncio.run(parser.Readings().of(f"BEGIN:VCALENDAR\n{body}END:VCALENDAR\n".encode(), span)).events)
    except Refused:
        return 0


@probe("CALENDAR_INSTANCES", times=100)
def series(rig, count):
    return _events(f"RRULE:FREQ=MINUTELY;COUNT={count}\n")


@probe("CALENDAR_EVENTS")
def calendar_events(rig, count):
    return _events(*["RRULE:FREQ=HOURLY;COUNT=1000\n"] * (count // 1000))


@probe("CALENDAR_SPAN_SECONDS", margin=86400, times=100)
def calendar_span(rig, seconds):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    last = (now + timedelta(seconds=seconds)).date().isoformat()
    return seconds * succeeds(model.span_of, "2030-01-01", last, now, ZoneInfo("UTC"))


@probe("WEB_MARKDOWN_CHARACTERS", times=20)
def markdown(rig, length):
    return length * ("<em>" in as_html(("*a* " * length)[:length]))


@probe("WEB_TABLE_CELLS", times=100)
def table(rig, cells):
    return cells * ("<table" in as_html("|a" * 100 + "\n" + "|-" * 100 + "\nb" * (cells // 100 - 2)))
