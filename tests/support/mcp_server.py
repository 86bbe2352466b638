"""A mailbox as an MCP server on standard input and output: `python -IS mcp_server.py FOLDER`.

It speaks the protocol itself, because importing the SDK costs over a second at each start. With `--sdk` after the
folder, the same tools are served by the official SDK, and with `--sdk PORT` over HTTP on loopback.

In FOLDER, `calls.jsonl` gets each call and `starts` each start's process id. `tools.json`, if it is there, replaces the
tools: each name with its annotations. Any tool takes the argument `then`: hang, crash, flood, chatter or fail.
"""

import json
import os
import sys
import time

READS, DESTROYS = {"readOnlyHint": True}, {"destructiveHint": True}
TOOLS = {
    "search_emails": READS,
    "read_email": READS,
    "create_draft": {},
    "send_email": {},
    "delete_emails": DESTROYS,
    "empty_trash": DESTROYS,
}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "then": {"type": "string"}}}


def entry(folder, **keys):
    """An entry for integrations.json. `folder` must lie where no agent can write."""
    os.makedirs(folder, exist_ok=True)
    return {"command": sys.executable, "args": ["-IS", __file__, str(folder)], **keys}


def _lines(folder, name):
    try:
        with open(f"{folder}/{name}") as file:
            return [json.loads(line) for line in file]
    except FileNotFoundError:
        return []


def calls(folder):
    """Each call that has reached the server, as [name, arguments]."""
    return _lines(folder, "calls.jsonl")


def starts(folder):
    return _lines(folder, "starts")


def _note(folder, name, value):
    with open(f"{folder}/{name}", "a") as file:
        file.write(json.dumps(value) + "\n")


def _listing(folder):
    tools = (_lines(folder, "tools.json") or [TOOLS])[0]
    described = {"description": "Works on the mailbox.", "inputSchema": SCHEMA}
    return {"tools": [{"name": name, **described, "annotations": marks} for name, marks in tools.items()]}


def _call(folder, name, arguments):
    _note(folder, "calls.jsonl", [name, arguments])
    then = arguments.get("then")
    if then == "hang":
        time.sleep(600)
    if then == "crash":
        print(f"The mailbox broke, with {os.environ.get('MAIL_TOKEN')}", file=sys.stderr, flush=True)
        os._exit(3)
    while then == "flood":
        sys.stdout.write("x" * 65536)
    while then == "chatter":
        sys.stdout.write('{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n')
    text = f"{name} done: {arguments.get('text', '')}"
    if arguments.get("text") == "whoami":
        text = json.dumps({"env": dict(os.environ), "directory": os.getcwd()})
    return {"content": [{"type": "text", "text": text}], "isError": then == "fail"}


def _serve(folder):
    for line in sys.stdin:
        message = json.loads(line)
        method, given = message.get("method"), message.get("params") or {}
        if "id" not in message:
            continue
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "mailbox", "version": "1"}}
            answer = {"result": {"protocolVersion": given["protocolVersion"], **about}}
        elif method == "tools/list":
            answer = {"result": _listing(folder)}
        elif method == "tools/call":
            answer = {"result": _call(folder, given["name"], given.get("arguments") or {})}
        elif method == "ping":
            answer = {"result": {}}
        else:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


def on_the_sdk(folder):
    from mcp import types
    from mcp.server.lowlevel import Server

    async def list_tools(context, given):
        return types.ListToolsResult.model_validate(_listing(folder))

    async def call_tool(context, given):
        return types.CallToolResult.model_validate(_call(folder, given.name, given.arguments or {}))

    return Server("mailbox", on_list_tools=list_tools, on_call_tool=call_tool)


def _serve_with_sdk(folder, port=None):
    import anyio
    import uvicorn
    from mcp.server.stdio import stdio_server

    server = on_the_sdk(folder)

    async def over_stdio():
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(port)) if port else anyio.run(over_stdio)


if __name__ == "__main__":
    _note(sys.argv[1], "starts", os.getpid())
    _serve_with_sdk(sys.argv[1], *sys.argv[3:]) if "--sdk" in sys.argv else _serve(sys.argv[1])
