"""An event and its content in words. This needs no workspace, so a bundle reads as the live log does.

Content is taken as plain JSON.
"""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from typing import Any

import msgspec

from clawmini.core import events as e
from clawmini.core import text
from clawmini.service.auditing.inquiry.headlines import headline
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.store.entries import WAS_ERASED

Json = dict[str, Any]

_GIST_CHARACTERS = 100
_LINE_BREAKS = re.compile(r"(\r?\n)+")


def _files(label: str, files: list[Json]) -> list[str]:
    return [f"{label} {text.quote(file['path'])}, SHA-256 {file['digest']}" for file in files]


def _output(name: str, output: Json) -> list[str]:
    rest = [f"[{name} was cut: the stored file {output['blob']} has more]"] if output.get("blob") else []
    return [output.get("text", ""), *rest]


def _of_an_action(content: Json) -> list[str]:
    found = [text.command_line([content["command"], *content["policyArgs"], *content["args"]])]
    if content["args"] and "\n" in "".join(content["policyArgs"]):  # An inline script would fill the summary.
        found.insert(0, " ".join(content["args"]))
    found += _files("with the file", list(content.get("files", {}).values()))
    found += _files("with the script", [script["file"] for script in content.get("scripts", ())])
    found += [f"edited: {change}" for change in content.get("changes", ())]
    found += [f"then: {content['callback']}"] if content.get("callback") else []
    return found


def texts_in(value: object) -> Iterator[str]:
    """Every string in some JSON, in order. An agent chooses how deep that is, so this does not recurse."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list | tuple):
            waiting += reversed(item.values() if isinstance(item, dict) else item)


def passages(content: Json) -> list[str]:
    """What the content says, the most telling part first. This is other people's text, just as they wrote it."""
    if "place" in content:
        found = _of_an_action(content)
    elif "method" in content:
        found = [f"{content['method']} {content['path']}"]
    elif "name" in content and ("payload" in content or "output" in content):
        said = content.get("payload", content.get("output"))
        found = [f"{content['name']} {said if isinstance(said, str) else msgspec.json.encode(said).decode()}"]
    elif "tool" in content and "arguments" in content:
        found = [msgspec.json.encode(content["arguments"]).decode()]
    elif "name" in content and "directory" in content:  # A command. Its `arguments` are only for its card.
        found = [content["name"], f"in {content['directory']}"]
    elif "name" in content and "arguments" in content:
        found = [f"{content['name']} {msgspec.json.encode(content['arguments']).decode()}"]
    elif "difference" in content:
        found = ["; ".join(content["edits"]), content["difference"], content.get("reason", "")]
    elif "events" in content:
        found = [", ".join(content["events"]), content.get("reason", "")]
    elif "fields" in content:
        found = [str(content["fields"].get("content") or "")]
    elif "summary" in content:
        found = [content["summary"], *content.get("details", ())]
    elif "message" in content:
        found = [content["message"], content.get("reply", "")]
    elif content.keys() & {"stdout", "stderr", "error", "reply"}:
        stdout = [content["reply"]] if content.get("reply") else _output("stdout", content.get("stdout", {}))
        found = [content.get("error", ""), *stdout, *_output("stderr", content.get("stderr", {}))]
    elif "text" in content:
        found = [content["text"], *_files("with the file", content.get("files", []))]
    else:
        found = [value for value in content.values() if isinstance(value, str)]
    return [passage.rstrip() for passage in found if passage.strip()]


def describe(record: e.Record, content: Json | None, problem: str | None, zone: tzinfo) -> Json:
    """An event as the doors give it. A `problem` says why it has no content to show."""
    fields = msgspec.to_builtins(record.event)
    summary = headline(record)
    if problem:
        summary += f" [{problem}]"
    elif content and (said := passages(content)):
        gist = text.visible(_LINE_BREAKS.sub(" ¶ ", said[0].lstrip()[: 2 * _GIST_CHARACTERS]))
        summary += f": {text.shorten(gist, _GIST_CHARACTERS)}"
    described = {
        "id": record.id,
        "stream": record.stream,
        "seq": record.seq,
        "time": local_time(record.time, UTC).replace("+00:00", "Z"),
        "localTime": local_time(record.time, zone),
        "type": fields.pop("type"),
        "actor": msgspec.to_builtins(record.actor),
        "cause": record.cause,
        "summary": summary,
        "event": fields,
        "content": content,
    }
    return {**described, "problem": problem, "erased": problem == WAS_ERASED} if problem else described


def in_full(record: e.Record, content: Json | None) -> Json:
    """What a summary cuts short."""
    return {"headline": headline(record), "text": "\n".join(passages(content or {}))}


def describe_gap(stream: str, first: int, problem: str) -> Json:
    """In place of an event that cannot be read."""
    return {"id": e.event_id(stream, first), "stream": stream, "seq": first, "problem": problem}
