"""A scripted model on loopback that speaks the four APIs of the agent CLIs.

What it does is set by the last cue in a conversation: `say<<text>>` answers with that text, `run<<command>>` calls the
CLI's shell tool and then answers with what that printed, and `fail<<status>>` refuses. `heard<<text>>`, as an action
may print it, is answered like `say`. `use<<SERVER TOOL>>` calls a tool of an MCP server. Several of `run` and `use`
in a row are made one after another.
"""

import itertools
import json
import re
import ssl
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
THEN = "\nAnd then: "

Events = list[dict[str, Any]]

_CUE = re.compile(r"(say|run|use|fail|heard)<<(.*?)>>", re.DOTALL)
_REFUSALS = {
    401: ("authentication_error", "UNAUTHENTICATED", "The API key is not valid."),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED", "Rate limit reached. Slow down."),
}


class Seen(NamedTuple):
    path: str
    key: str
    model: str
    text: str
    tools: str
    whole: str


class Step(NamedTuple):
    """One answer: `text`, or a call of the shell with `command`, or of an MCP `tool`, or a refusal with `status`."""

    text: str = ""
    command: str = ""
    status: int = 200
    tool: tuple[str, ...] = ()

    @property
    def pieces(self) -> list[str]:
        return [self.text[: len(self.text) // 2], self.text[len(self.text) // 2 :]]


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [found for member in value for found in _strings(member)]
    return [value] if isinstance(value, str) else []


def _tool_output(value: Any) -> str | None:
    if isinstance(value, dict):
        if value.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output"):
            return "\n".join(_strings(value.get("content") or value.get("output")))
        if value.get("role") == "tool" or "functionResponse" in value:
            return "\n".join(_strings(value.get("content") or value["functionResponse"]["response"]))
        value = list(value.values())
    outputs = map(_tool_output, value) if isinstance(value, list) else ()
    return next((output for output in outputs if output is not None), None)


def _next_step(conversation: list[dict[str, Any]]) -> Step:
    outputs: list[str] = []
    for message in reversed(conversation):
        if (printed := _tool_output(message)) is not None:
            outputs.insert(0, printed)
        elif message.get("role") == "user" and (cues := _CUE.findall("\n".join(_strings(message)))):
            calls = [*itertools.takewhile(lambda cue: cue[0] in ("run", "use"), reversed(cues))][::-1]
            if calls and len(outputs) >= len(calls):
                return Step("It printed: " + THEN.join(outputs))
            verb, what = calls[len(outputs)] if calls else cues[-1]
            if calls:
                return Step(command=what) if verb == "run" else Step(tool=tuple(what.split()))
            return Step(status=int(what)) if verb == "fail" else Step(what)
    return Step("There was no cue.")


def _anthropic(step: Step, body: dict[str, Any]) -> Events:
    unique = uuid.uuid4().hex
    block: dict[str, Any] = {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in step.pieces]
    if step.command:
        name = next((tool["name"] for tool in body.get("tools", ()) if tool["name"].lower() == "bash"), "Bash")
        block = {"type": "tool_use", "id": f"toolu_{unique}", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps({"command": step.command})}]
    if step.tool:
        block = {"type": "tool_use", "id": f"toolu_{unique}", "name": "mcp__{}__{}".format(*step.tool), "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": "{}"}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{unique}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn" if step.text else "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(step: Step, body: dict[str, Any]) -> Events:
    parts: list[dict[str, Any]] = [{"text": piece} for piece in step.pieces]
    if step.command:
        parts = [{"functionCall": {"name": "run_shell_command", "args": {"command": step.command}}}]
    if step.tool:
        parts = [{"functionCall": {"name": "mcp_{}_{}".format(*step.tool), "args": {}}}]
    events: Events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1]["usageMetadata"] = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    return events


def _responses(step: Step, body: dict[str, Any]) -> Events:
    unique = uuid.uuid4().hex
    item: dict[str, Any] = {"type": "message", "id": f"msg_{unique}", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": step.text}]
    if step.command:
        arguments = json.dumps({"cmd": step.command, "yield_time_ms": 300_000})  # Or it goes on after 10 seconds.
        item = {"type": "function_call", "call_id": unique, "name": "exec_command", "arguments": arguments}
        if not body.get("tools"):  # Its default model has its tools behind one that runs JavaScript.
            script = f"text((await tools.exec_command({arguments})).output)"
            item = {"type": "custom_tool_call", "call_id": unique, "name": "exec", "input": script}
    if step.tool:
        server, name = step.tool
        item = {
            "type": "function_call",
            "call_id": unique,
            "namespace": f"mcp__{server}",
            "name": name,
            "arguments": "{}",
        }
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    return [
        {"type": "response.created", "response": {"id": unique}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": unique, "usage": usage}},
    ]


def _completions(step: Step, body: dict[str, Any]) -> Events:
    deltas: list[dict[str, Any]] = [{"content": piece} for piece in step.pieces]
    if not step.text:
        function = {"name": "bash", "arguments": json.dumps({"command": step.command, "description": "A command"})}
        function = {"name": "_".join(step.tool), "arguments": "{}"} if step.tool else function
        deltas = [{"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]}]
    end = {"index": 0, "delta": {}, "finish_reason": "stop" if step.text else "tool_calls"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return [*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas), {"choices": [end], "usage": usage}]


_APIS = {
    "/v1/messages": _anthropic,
    ":streamGenerateContent": _gemini,
    "/v1/responses": _responses,
    "/v1/chat/completions": _completions,
}


class _Handler(BaseHTTPRequestHandler):
    server: "MockModel"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, status: int, kind: str, content: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content.encode())))
        self.end_headers()
        self.wfile.write(content.encode())

    def _body(self) -> bytes:
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_POST(self) -> None:
        path, body = self.path.partition("?")[0], json.loads(self._body())
        if path.endswith(":generateContent"):  # Given no model, Gemini CLI first asks which one to use.
            routing = _gemini(Step(), body)[-1]
            routing["candidates"][0]["content"]["parts"] = [
                {"text": '{"complexity_reasoning":"","complexity_score":1}'}
            ]
            routing["usageMetadata"] = {}
            return self._answer(200, "application/json", json.dumps(routing))
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        if api is None:
            return self._answer(404, "application/json", "{}")
        conversation = body.get("messages") or body.get("contents") or body["input"]
        key = self.headers["x-api-key"] or self.headers["x-goog-api-key"] or self.headers["authorization"] or ""
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        said, tools, whole = ("\n".join(_strings(part)) for part in (conversation, body.get("tools"), body))
        self.server.seen.append(Seen(path, key.removeprefix("Bearer "), model, said, tools, whole))
        step = _next_step(conversation)
        self.server.before(step)
        if step.status != 200:
            kind, status, message = _REFUSALS[step.status]
            error = {"type": kind, "code": step.status, "status": status, "message": message}
            return self._answer(step.status, "application/json", json.dumps({"type": "error", "error": error}))
        events = api(step, body)
        lines = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(lines, events, strict=True))
        return self._answer(200, "text/event-stream", stream + ("data: [DONE]\n\n" if api is _completions else ""))


class MockModel(ThreadingHTTPServer):
    """Use it in a `with` block. `seen` has each request for an answer. With a key and certificate, it speaks TLS."""

    def __init__(self, pem: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._scheme = "https" if pem else "http"
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.seen: list[Seen] = []
        self.headers: dict[str, str] = {}
        self.before: Callable[[Step], None] = lambda step: None
        self.authority = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def base_url(self, driver: str) -> str:
        return f"{self._scheme}://{self.authority}" + ("" if driver in ("claude", "gemini") else "/v1")

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
