"""What an agent CLI prints. The first line names the driver, and a line that starts with ! goes to stderr."""

import asyncio
import json
import re
from types import SimpleNamespace

import msgspec

from clawmini.agents.drivers import DRIVERS
from clawmini.agents.drivers.reading import Session
from clawmini.core.events import Usage
from clawmini.sandbox.secrets import Secrets
from clawmini.service.running.listening import Listener

_TEXT = [{"type": "text", "text": "hello"}]
_RUNS = {
    "claude": [
        {"type": "system", "subtype": "init", "session_id": "s-1", "model": "m"},
        {"type": "system", "subtype": "api_retry", "retry_delay_ms": 5, "error": "overloaded", "error_status": 529},
        {"type": "stream_event", "event": {"type": "content_block_delta", "delta": _TEXT[0] | {"type": "text_delta"}}},
        {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t", "content": _TEXT}]}},
        {"type": "result", "subtype": "success", "result": "a", "usage": {"input_tokens": 1}, "total_cost_usd": 0.1},
        "!No conversation found",
    ],
    "codex": [
        {"type": "thread.started", "thread_id": "s-1"},
        {"type": "item.completed", "item": {"id": "t", "type": "command_execution", "command": "ls", "exit_code": 1}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "hello"}},
        {"type": "error", "message": "status 429"},
        {"type": "turn.completed", "usage": {"input_tokens": 2, "output_tokens": 1, "cached_input_tokens": 1}},
        {"type": "turn.failed", "error": {"message": "token expired"}},
        "!error=unsupported call: shell",
    ],
    "gemini": [
        {"type": "init", "session_id": "s-1", "model": "m"},
        {"type": "message", "role": "assistant", "content": "hello"},
        {"type": "tool_use", "tool_id": "t", "tool_name": "ls", "parameters": {"a": 1}},
        {"type": "tool_result", "tool_id": "t", "status": "error", "error": {"message": "no"}},
        "!  status: 429",
        "!Attempt 1 failed. Retrying after 5000ms",
        {"type": "result", "status": "error", "error": {"message": "quota"}, "stats": {"input_tokens": 1}},
    ],
    "opencode": [
        {"type": "step_start", "sessionID": "s-1"},
        {"type": "text", "part": {"text": "hello"}},
        {"type": "tool_use", "part": {"callID": "t", "tool": "ls", "state": {"status": "done", "input": {}}}},
        {"type": "step_finish", "part": {"reason": "stop", "tokens": {"input": 1, "cache": {"read": 1}}, "cost": 1}},
        {"type": "error", "error": {"name": "APIError", "data": {"message": "no", "statusCode": 401}}},
        "!Session not found",
    ],
    "pi": [
        {"type": "session", "id": "s-1"},
        {"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "delta": "hello"}},
        {"type": "tool_execution_start", "toolCallId": "t", "toolName": "ls", "args": {}},
        {"type": "tool_execution_end", "toolCallId": "t", "result": {"content": _TEXT}},
        {"type": "message_end", "message": {"role": "assistant", "content": _TEXT, "usage": {"cost": {"total": 1}}}},
        {"type": "agent_end"},
    ],
}
SEEDS = ["\n".join([name, *(it if isinstance(it, str) else json.dumps(it) for it in _RUNS[name])]) for name in DRIVERS]


async def _listen(driver, lines):
    reader, reports = driver.reader(), []
    stage = SimpleNamespace(caller=SimpleNamespace(waits_ended=0), run=SimpleNamespace(secrets=Secrets()))
    listener = Listener(stage, reader, SimpleNamespace(take=reports.append), silence=600)
    for line in lines:
        listener._complaint(line[1:]) if line.startswith(b"!") else listener._line(line)
    sessions = [report.id for report in reports if isinstance(report, Session)]
    assert len(sessions) <= 1
    assert all(re.fullmatch(r"\w[\w-]*", session) for session in sessions), "it becomes an argument"
    assert isinstance(reader.reply + reader.model, str)
    msgspec.json.encode([reports, reader.reply, reader.model, reader.fault, list(listener.notes)])
    assert msgspec.json.decode(msgspec.json.encode(reader.usage), type=Usage) == reader.usage


def run(data):
    name, *lines = data.split(b"\n")
    if driver := DRIVERS.get(name.decode(errors="replace")):
        asyncio.run(_listen(driver, lines))


def prepare(folder):
    return run
