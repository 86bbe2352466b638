#!/usr/bin/env python3
"""clawmini-lite: how an agent talks to the user, and asks for what its sandbox does not give.

Usage: clawmini-lite COMMAND

  reply TEXT [-f PATH]...     Send a message now, with files from your directory. Also: log
  fetch-pending               Take the messages that arrived during this turn
  history [--limit N] [--before ID] [--json]
                              Read the chat so far
  actions [--since TIME] [--kind KIND] [--limit N] [--before ID] [--json]
                              Read what you have done in this chat, newest first. TIME is like yesterday or 2h
  propose FILE CHANGE... [-r REASON] [--wait]
                              Ask to change settings, sandbox, policies, permissions, integrations or agent.
                              A change is: set KEY VALUE | unset KEY | add KEY VALUE | remove KEY VALUE
  propose erase ID... [-r REASON] [--wait]
                              Ask to erase messages for good. `history --json` has their ids
  jobs add ID (--at TIME | --every LENGTH | --cron FIELDS) [OPTIONS]
                              Schedule a job, such as --at 20m, --at 18:30, --every 4h or --cron "30 7 * * *"
      -m, --message TEXT      A prompt, which you will be given then
      -r, --reply TEXT        Text to post as it is. Alone, it is a reminder that starts no turn
      -s, --session new       Use a fresh session for each run
      --tz ZONE               By default the user's
      --catch-up latest|skip  Of missed slots, run the latest (the default) or none
  jobs list                   Print the chat's jobs as JSON
  jobs next ID [--count N] [--from TIME]
                              Print a job's coming slots
  jobs delete|run ID          Delete a job that you added, or run it now
  jobs pause|resume (ID | --all)
                              Hold a job that you added, or let it go on
  observations list [-n N] [--new] [--json]
                              Read what the user's observers have seen. Other people wrote it
  docs search WORD...         Search clawmini's manual
  docs show PAGE              Read a page of it
  rendered-fetch URL          Print the text and links of a page that needs JavaScript. Try curl first
  browser open URL            Drive a browser, once the user has sent /playwright on. It ends with this turn
      --offset N              Read on, where a page was cut. These three serve all of browser, and rendered-fetch
      --settle SECONDS        How long to wait for the page to come to rest
      --timeout SECONDS       When to give up
  browser snapshot            Print the page, with a reference such as e7 for each thing that can be used
  browser click TARGET [--accept]
                              TARGET is such a reference, or a selector. --accept says yes to a dialog
  browser type TARGET TEXT [--submit]
                              Fill in a field. --submit then presses Enter
  browser press KEY           Press a key, such as Escape
  browser close               End the browser now
  browser screenshot [PATH] [--full]
                              Save a PNG in your directory, to send with `reply --file`
  requests list [--json]      List the policies that you can ask for
  requests show NAME          Show a policy and its script
  requests cancel ID          Withdraw a request
  request NAME [OPTIONS] [-- ARGUMENTS]
                              Ask the user to run a policy
      -f, --file NAME=PATH    Pin a copy of a file. {{NAME}} in an argument becomes its path
      --then COMMAND          Run COMMAND with the outcome on its standard input, in place of a message
      --wait                  Block until the outcome is known, and print it
      --help                  Print the policy's own help
  tools list [KEY] [--json]   List the tools of the user's integrations, with their arguments
  tools call KEY TOOL [JSON] [--wait] [--json]
                              Call one. JSON holds its arguments, and - reads them from standard input
  mcp                         Serve those tools over MCP, on standard input and output
  integrations exec KEY TASK  Have a delegated integration do a task, given in plain words
  subagents spawn PROMPT [-a AGENT] [-i ID] [--profile [NAME]] [--async]
                              Hand a task to a fresh session. With a profile (scout), it can only read
  subagents send ID -p PROMPT [--async]
                              Give it more to do, and wait for the result
  subagents wait ID           Block until it has ended, and print its result
  subagents stop|delete ID    End its work. delete also forgets it
  subagents list [--json] [--blocking]
                              List your subagents, or only those that a subagent must wait for
  subagents tail ID [-n LINES] [--json]
                              Print the end of its transcript
  subagents profiles [--json] List the research profiles
  hook CLI                    For a CLI's pre-tool hook: read the call as JSON, and exit 0 to allow it or 2 to deny it

The same file is a Python module:

  from clawmini_lite import Client
  outcome = Client().request("promote-file", ["{{f}}"], files={"f": "report.txt"}, wait=True)
"""

# Hooks start this for every tool call, so it imports next to nothing. It must run on any Python from 3.8.
from __future__ import annotations

import _socket
import json
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Mapping  # noqa: UP035

__all__ = ["Client", "Error"]

_HOOK_PATIENCE_SECONDS = 570  # More than a command waits for a yes, and less than a CLI waits for its hook.


class Error(Exception):
    """clawmini refused, or could not be reached. The message says why."""


def _variable(name: str) -> str:
    if "os" in sys.modules:  # A program that imports this may have changed its variables.
        return str(sys.modules["os"].environ.get(name, ""))
    return posix.environ.get(name.encode(), b"").decode(errors="surrogateescape")


def _escaped(value: object) -> str:
    return "".join(f"%{byte:02X}" for byte in str(value).encode(errors="replace"))


def _strings(values: Iterable[object], name: str) -> list[str]:
    if isinstance(values, (str, bytes)):
        raise Error(f"`{name}` must be a list, not one string.")
    return [str(value) for value in values]


class Client:
    """The agent API, at the address and with the token that this turn was given."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._url = url or _variable(_variable("CLAW_LITE_URL_VAR") or "CLAW_API_URL")
        self._token = token or _variable(_variable("CLAW_LITE_API_VAR") or "CLAW_API_TOKEN")
        if not self._url or not self._token:
            raise Error("CLAW_API_URL and CLAW_API_TOKEN are not set. This works only inside an agent's turn.")

    def reply(self, text: str = "", files: Iterable[str] = ()) -> None:
        """Send a message now. The paths are from the agent's directory."""
        self._call("reply", {"text": text, "files": _strings(files, "files")})

    def tool(self, name: str, payload: Any) -> None:
        """Note a tool call in the transcript."""
        self._call("tool", {"name": name, "payload": payload})

    def fetch_pending(self) -> str:
        """Take the queued messages, as <message> blocks. They then never run as turns."""
        return str(self._call("fetch-pending", {})["messages"])

    def history(self, limit: int = 20, before: str | None = None) -> Any:
        """The chat so far: `messages`, oldest first, with `hasMore` and `oldestId`."""
        return self._call(f"history?limit={_escaped(limit)}" + (f"&before={_escaped(before)}" if before else ""))

    def jobs(self) -> Any:
        """The chat's jobs."""
        return self._call("jobs")

    def add_job(self, job: Mapping[str, Any]) -> Any:
        """Add or replace a job, such as {"id": "tea", "schedule": {"at": "5m"}, "reply": "Tea is ready."}."""
        return self._call("jobs", dict(job))

    def delete_job(self, job_id: str) -> bool:
        """Whether there was such a job."""
        return bool(self._call(f"jobs/{_escaped(job_id)}/delete", {})["deleted"])

    def policies(self) -> Any:
        """Each policy's `name` and `description`."""
        return self._call("policies")

    def policy(self, name: str) -> Any:
        """The definition as `policy`, with its `script` or a `note` on where that is."""
        return self._call(f"policies/{_escaped(name)}")

    def request(
        self,
        policy: str,
        args: Iterable[str] = (),
        files: Mapping[str, str] | None = None,
        *,
        then: str | None = None,
        wait: bool = False,
    ) -> Any:
        """Ask to run a policy. Gives its `id` and `status`, and once it has ended `stdout`, `stderr` and `exitCode`."""
        paths = {name: str(path) for name, path in (files or {}).items()}
        return self._ask({"policy": policy, "args": _strings(args, "args"), "files": paths, "then": then, "wait": wait})

    def policy_help(self, policy: str) -> Any:
        """The outcome of running the policy with --help, where it allows that."""
        return self._ask({"policy": policy, "help": True})

    def wait(self, request_id: str) -> Any:
        """Block until a request has ended, and give its outcome."""
        return self._call(f"requests/{_escaped(request_id)}/wait", {})

    def cancel(self, request_id: str) -> None:
        """Withdraw a request that is still pending."""
        self._call(f"requests/{_escaped(request_id)}/cancel", {})

    def spawn(
        self,
        prompt: str,
        *,
        agent: str | None = None,
        id: str | None = None,
        profile: str | None = None,
        wait: bool = False,
    ) -> Any:
        """Start a subagent, and give its `id`. Only a subagent may `wait`, and `waits` says to call `result` now."""
        return self._call("subagents", {"prompt": prompt, "agent": agent, "id": id, "profile": profile, "wait": wait})

    def result(self, subagent_id: str) -> Any:
        """Block until a subagent has ended, and give its `status`, `output` and `error`."""
        return self._subagent(subagent_id, "wait", {})

    def tools(self) -> Any:
        """The `tools` that this turn may call, the keys of all `integrations` that were asked, and their `problems`."""
        return self._call("tools")

    def call_tool(self, integration: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """The tool's `content` and `isError`, as MCP has them. With a `request`, the user was asked instead."""
        return self._call("tools/call", {"integration": integration, "tool": tool, "arguments": arguments or {}})

    def delegate(self, integration: str, task: str) -> Any:
        """Block until a delegated integration has tried the task, and give its `status`, `output` and `error`."""
        return self._call(f"/api/integrations/{_escaped(integration)}/exec", {"task": task})

    def _subagent(self, subagent_id: str, action: str, body: Any = None) -> Any:
        return self._call(f"subagents/{_escaped(subagent_id)}/{action}", body)

    def _ask(self, asking: dict[str, Any]) -> Any:
        filed = self._call("requests", {**asking, "directory": posix.getcwd()})
        if asking.get("wait") or (filed["unasked"] and asking.get("then") is None):
            return self.wait(filed["id"])
        return {"id": filed["id"], "status": "approved" if filed["unasked"] else "pending"}

    def _connect(self) -> _socket.socket:
        scheme, _, place = self._url.partition("://")
        if scheme == "unix":
            choices: list[Any] = [(_socket.AF_UNIX, place)]
        elif scheme == "http":
            host, _, port = place.rstrip("/").rpartition(":")
            found = _socket.getaddrinfo(host.strip("[]").encode(), port, 0, _socket.SOCK_STREAM)
            choices = [(family, address) for family, _, _, _, address in found]
        else:
            raise Error(f"The address {self._url} must start with unix:// or http://.")
        while True:
            family, address = choices.pop(0)
            connection = _socket.socket(family, _socket.SOCK_STREAM)
            try:
                connection.connect(address)
            except OSError:
                connection.close()
                if not choices:
                    raise
            else:
                return connection

    def _call(self, path: str, body: Any = None) -> Any:
        try:
            data = b"" if body is None else json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except (TypeError, ValueError):
            raise Error("Some of that is not valid UTF-8 text or JSON. Put it in a file, and pass the file.") from None
        return self._send("GET" if body is None else "POST", path, data)

    def _send(self, method: str, path: str, data: bytes) -> Any:
        head = f"{method} {'' if path[0] == '/' else '/api/agent/'}{path} HTTP/1.0\r\n"
        head += f"Authorization: Bearer {self._token}\r\nContent-Length: {len(data)}\r\n\r\n"
        try:
            connection = self._connect()
            try:
                connection.sendall(head.encode(errors="replace") + data)
                received = b"".join(iter(lambda: connection.recv(1 << 16), b""))
            finally:
                connection.close()
            status, _, content = received.partition(b"\r\n\r\n")
            answer = json.loads(content)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "no answer"
            raise Error(f"clawmini cannot be reached at {self._url} ({cause}). It lasts as long as its turn.") from None
        if int(status.split()[1]) >= 400:
            raise Error(answer["error"])
        return answer


def _parse(words: list[str], valued: dict[str, str], flags: tuple[str, ...] = ()) -> tuple[list[str], Any]:
    """Take out the options that are named. The rest, and everything after the first --, is left as it is."""
    rest: list[str] = []
    options: dict[str, list[str]] = {name: [] for name in (*valued.values(), *flags)}
    remaining = iter(words)
    open_list = None  # One option may take several NAME=PATH words.
    for word in remaining:
        if open_list and "=" in word and not word.startswith("-"):
            options[open_list].append(word)
            continue
        open_list = None
        name, equals, attached = word.partition("=") if word.startswith("--") else (word, "", "")
        if word == "--":
            rest += remaining
        elif word in flags:
            options[word].append(word)
        elif name in valued:
            value = attached if equals else next(remaining, None)
            if value is None:
                raise Error(f"{name} needs a value. See clawmini-lite -h.")
            options[valued[name]].append(value)
            open_list = "pairs" if valued[name] == "pairs" else None
        else:
            rest.append(word)
    return rest, options


def _expect(words: list[str], count: int, usage: str) -> list[str]:
    if len(words) != count:
        raise Error(f"Usage: clawmini-lite {usage}")
    return words


def _reply(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {"-f": "file", "--file": "file"})
    client.reply(" ".join(rest), options["file"])
    print("Sent.")
    return 0


def _tool(client: Client, words: list[str]) -> int:
    name, text = _expect(words, 2, "tool NAME PAYLOAD")
    try:
        payload = json.loads(text)
        json.dumps(payload, ensure_ascii=False, allow_nan=False).encode()  # Python reads more than JSON can carry.
    except (ValueError, RecursionError):
        payload = text.encode(errors="replace").decode()
    client.tool(name, payload)
    print("Noted.")
    return 0


def _fetch_pending(client: Client, words: list[str]) -> int:
    _expect(words, 0, "fetch-pending")
    messages = client.fetch_pending()
    print(messages, end="\n" if messages else "")
    return 0


def _history(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {"-n": "limit", "--limit": "limit", "--before": "before"}, ("--json",))
    _expect(rest, 0, "history [--limit N] [--before ID] [--json]")
    found = client.history([20, *options["limit"]][-1], [None, *options["before"]][-1])
    if options["--json"]:
        print(json.dumps(found, ensure_ascii=False))
        return 0
    for message in found["messages"]:
        print(f"[{message['role'].upper()}] {message['content']}")
    if found["hasMore"]:
        print(f"---\nhasMore: true\noldestId: {found['oldestId']}")
    return 0


def _actions(client: Client, words: list[str]) -> int:
    valued = {"-n": "limit", **{f"--{name}": name for name in ("since", "kind", "limit", "before")}}
    rest, options = _parse(words, valued, ("--json",))
    _expect(rest, 0, "actions [--since TIME] [--kind KIND] [--limit N] [--before ID] [--json]")
    as_json = options.pop("--json")
    found = client._call("actions?" + "&".join(f"{name}={_escaped(it[-1])}" for name, it in options.items() if it))
    rows = [f"{it['time'][:19]} [{it['kind']}] {it['summary']}\n{it['detail']}" for it in found["actions"]]
    rows = [row.rstrip().replace("\n", "\n    ") for row in rows]
    rows += [f"There may be more: add --before {found['before']}"] if found["hasMore"] else []
    print(json.dumps(found, ensure_ascii=False) if as_json else "\n".join(rows) or "There is nothing.")
    return 0


def _propose(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {"-r": "reason", "--reason": "reason"}, ("--wait",))
    _expect(rest[:2], 2, "propose (FILE CHANGE... | erase ID...) [-r REASON] [--wait]")
    what, changes = rest.pop(0), []
    while rest and what != "erase":
        count = {"unset": 2, "set": 3, "add": 3, "remove": 3}.get(rest[0], 1)
        changes.append(" ".join(rest[:count]))
        del rest[:count]
    asked: Any = {"erase": rest} if what == "erase" else {"file": what, "changes": changes}
    filed = client._call("proposals", {**asked, "reason": " ".join(options["reason"]), "wait": bool(options["--wait"])})
    if not options["--wait"]:
        print(f"The user has been asked.\nRequest ID: {filed['id']}")
        print("Do not poll. End your turn: the outcome will come as a message.")
        return 0
    outcome = client.wait(filed["id"])
    print(outcome["message"])
    return int(outcome["status"] != "succeeded")


def _requests(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {}, ("--json",))
    verb = rest[0] if rest else ""
    usage = "requests list [--json] | show NAME | cancel ID"
    _expect(rest, {"list": 1, "show": 2, "cancel": 2}.get(verb, -1), usage)
    if verb == "cancel":
        client.cancel(rest[1])
        print(f"Request {rest[1].upper()} is withdrawn.")
    elif verb == "show":
        shown = client.policy(rest[1])
        print(json.dumps(shown["policy"], indent=2, ensure_ascii=False))
        if "script" in shown or "note" in shown:
            print("\n" + (shown.get("script") or shown.get("note", "")).rstrip("\n"))
    elif options["--json"]:
        print(json.dumps(client.policies(), ensure_ascii=False))
    else:
        policies = client.policies()
        print("Policies that you can ask for:" if policies else "There are no policies to ask for.")
        for policy in policies:
            print(f"- {policy['name']}" + (f"\n  {policy['description']}" if policy["description"] else ""))
    return 0


def _request(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {"-f": "pairs", "--file": "pairs", "--then": "then"}, ("--wait", "--help"))
    if not rest:
        raise Error("Usage: clawmini-lite request NAME [--file NAME=PATH]... [--then COMMAND | --wait] [-- ARGUMENTS]")
    files = {name: path for name, _, path in (pair.partition("=") for pair in options["pairs"])}
    if not all(files.values()) or len(files) < len(options["pairs"]):
        raise Error("Each --file needs a name of its own and a path, as in: --file report=out/report.txt")
    then = [None, *options["then"]][-1]
    if options["--help"]:
        outcome = client.policy_help(rest[0])
    else:
        outcome = client.request(rest[0], rest[1:], files, then=then, wait=bool(options["--wait"]))
    if outcome["status"] in ("pending", "approved"):
        print("The user has been asked." if outcome["status"] == "pending" else "It needs no approval, and runs now.")
        print(f"Request ID: {outcome['id']}")
        print(f"Do not poll. End your turn: the outcome will come {'to your callback' if then else 'as a message'}.")
        return 0
    sys.stdout.write(outcome["stdout"])
    sys.stderr.write(outcome["stderr"])
    if outcome["exitCode"] is None or outcome["error"] or outcome["edited"]:
        print(outcome["verdict"], file=sys.stderr)
    return 1 if outcome["exitCode"] is None else int(outcome["exitCode"])


def _subagent_result(client: Client, subagent_id: str, form: str) -> int:
    sys.stdout.flush()
    result = client.result(subagent_id)
    print(result[form] if result["output"] else f"Subagent {subagent_id} {result['status']}.")
    if result["status"] == "failed":
        print(f"Error: subagent {subagent_id} failed. {result['error']}", file=sys.stderr)
    return int(result["status"] == "failed")


def _subagent_prompt(client: Client, verb: str, words: list[str]) -> int:
    valued = {"-p": "prompt", "--prompt": "prompt"}
    if verb == "spawn":
        valued.update({"-a": "agent", "--agent": "agent", "-i": "id", "--id": "id", "--profile": "profile"})
        # With no name after it, it is the default profile.
        words = ["--profile=" if w == "--profile" and n[:1] == "-" else w for w, n in zip(words, [*words[1:], "-"])]  # noqa: B905
    rest, options = _parse(words, valued, ("--async",))
    rest, waits = rest + options["prompt"], not options["--async"]
    if verb == "spawn":
        agent, chosen_id, profile = ([None, *options[name]][-1] for name in ("agent", "id", "profile"))
        if profile and not rest and " " in profile:
            rest, profile = [profile], ""
        (prompt,) = _expect(rest, 1, "subagents spawn PROMPT [-a AGENT] [-i ID] [--profile [NAME]] [--async]")
        spawned = client.spawn(prompt, agent=agent, id=chosen_id, profile=profile, wait=waits)
        subagent_id, waits = spawned["id"], spawned["waits"]
        print(f"Subagent spawned with ID: {subagent_id}")
    else:
        subagent_id, prompt = _expect(rest, 2, "subagents send ID -p PROMPT [--async]")
        client._subagent(subagent_id, "send", {"prompt": prompt, "wait": waits})
        print(f"Sent to subagent {subagent_id}.")
    if waits:
        return _subagent_result(client, subagent_id, "element")
    print("Do not poll. Its result will come as a message, once you have ended your turn.")
    return 0


def _subagent_lists(client: Client, verb: str, words: list[str]) -> int:
    rest, options = _parse(words, {"-n": "lines", "--lines": "lines"}, ("--json", "--blocking"))
    _expect(rest, int(verb == "tail"), "subagents list [--json] [--blocking] | profiles | tail ID [-n LINES] [--json]")
    if verb == "tail":
        for line in client._subagent(rest[0], f"tail?limit={_escaped([100, *options['lines']][-1])}"):
            tag = line["role"].upper() if line["role"] in ("user", "agent", "tool", "policy") else "LOG"
            said = line.get("name") or line["content"]
            print(json.dumps(line, ensure_ascii=False) if options["--json"] else f"[{tag}] {said}")
        return 0
    found = client._call("profiles" if verb == "profiles" else f"subagents?blocking={len(options['--blocking'])}")
    row = "- {name}: {description}" if verb == "profiles" else "- {id} ({phase}): {task}"
    none = "Research profiles are off." if verb == "profiles" else "You have no subagents."
    listed = "\n".join(row.format(**item) for item in found) or none
    print(json.dumps(found, ensure_ascii=False) if options["--json"] else listed)
    return 0


def _subagents(client: Client, words: list[str]) -> int:
    verb = words[0] if words else ""
    if verb in ("spawn", "send"):
        return _subagent_prompt(client, verb, words[1:])
    if verb in ("list", "profiles", "tail"):
        return _subagent_lists(client, verb, words[1:])
    usage = "subagents spawn PROMPT | send ID -p PROMPT | wait ID | stop ID | delete ID | list | tail ID | profiles"
    subagent_id = _expect(words, 2 if verb in ("wait", "stop", "delete") else -1, usage)[1]
    if verb == "wait":
        return _subagent_result(client, subagent_id, "output")
    done = client._subagent(subagent_id, verb, {})
    print(f"Subagent {subagent_id} is {'deleted' if verb == 'delete' else 'stopped' if done['stopped'] else 'idle'}.")
    return 0


def _add_job(client: Client, words: list[str]) -> str:
    names = ("at", "every", "cron", "message", "reply", "session", "tz", "catch-up")
    rest, options = _parse(words, {"-m": "message", "-r": "reply", "-s": "session", **{f"--{n}": n for n in names}})
    given = {name: values[-1] for name, values in options.items() if values}
    kinds = [kind for kind in names[:3] if kind in given] if given.get("session", "new") == "new" else []
    usage = "jobs add ID (--at 20m | --every 4h | --cron '30 7 * * *') [-m TEXT] [-r TEXT] [-s new] [--tz ZONE]"
    job: dict[str, Any] = {"id": _expect(rest, 1 if kinds else -1, usage)[0], "schedule": {kinds[0]: given[kinds[0]]}}
    job.update({name: given[name] for name in ("message", "reply", "tz") if name in given})
    job.update(session={"type": "new"} if "session" in given else None, catchUp=given.get("catch-up", "latest"))
    added = client.add_job(job)
    when = "it is paused" if added["paused"] else f"next run {added['nextRun']} ({added['tz']})"
    return f"The job {added['id']} is set: {when}."


def _jobs(client: Client, words: list[str]) -> int:
    verb, usage = "".join(words[:1]), "jobs list | add ID ... | next ID | delete ID | run ID | pause ID | resume ID"
    if verb == "add":
        print(_add_job(client, words[1:]))
        return 0
    rest, options = _parse(words[1:], {"-n": "count", "--count": "count", "--from": "from"}, ("--json", "--all"))
    is_for_all = verb == "list" or (verb in ("pause", "resume") and options["--all"])
    _expect(rest, 0 if is_for_all else 1 if verb in ("next", "delete", "run", "pause", "resume") else -1, usage)
    path = "/".join(["jobs", *map(_escaped, rest), verb])
    if verb == "list":
        print(json.dumps(client.jobs(), indent=2, ensure_ascii=False))
    elif verb == "next":
        query = "&".join(f"{name}={_escaped(options[name][-1])}" for name in ("count", "from") if options[name])
        sys.stdout.writelines(f"{slot}\n" for slot in client._call(f"{path}?{query}"))
    elif verb == "delete":
        print(f"The job {rest[0]} is deleted." if client.delete_job(rest[0]) else f"There is no job {rest[0]}.")
    elif verb == "run":
        client._call(path, {})
        print(f"The job {rest[0]} is queued. Do not wait for it: it may run only after this turn.")
    else:
        changed = [name for names in client._call(path, {}).values() for name in names]
        print(f"{verb.capitalize()}d: {', '.join(changed)}." if changed else f"There was nothing to {verb}.")
    return 0


def _docs(client: Client, words: list[str]) -> int:
    key = {"search": "search", "show": "page"}.get("".join(words[:1]))
    _expect(words[:2], 2 if key else -1, "docs search WORD... | docs show PAGE")
    print(client._call(f"docs?{key}={_escaped(' '.join(words[1:]))}")["text"])
    return 0


def _observations(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {"-n": "limit", "--limit": "limit"}, ("--new", "--json"))
    _expect(rest, 1 if rest == ["list"] else -1, "observations list [-n N] [--new] [--json]")
    limit, only_new = ["20", *options["limit"]][-1], "true" if options["--new"] else "false"
    found = client._call(f"observations?limit={_escaped(limit)}&new={only_new}")
    lines = ["\n    ".join([f"- {one['time']} {one['observer']}: {one['summary']}", *one["details"]]) for one in found]
    print(json.dumps(found, indent=2) if options["--json"] else "\n".join(lines) or "There are no observations.")
    return 0


_BROWSER_WORDS = {
    "open": "URL",
    "snapshot": "",
    "click": "TARGET",
    "type": "TARGET TEXT",
    "press": "TEXT",
    "screenshot": "PATH",
    "close": "",
}


def _in_browser(client: Client, action: str, names: list[str], words: list[str], usage: str) -> int:
    """The server checks the command, and names the program that this process then becomes."""
    import os

    flags, numbers = ("submit", "accept", "full"), ("offset", "settle", "timeout")
    rest, options = _parse(words, {f"--{name}": name for name in numbers}, tuple(f"--{name}" for name in flags))
    _expect(rest, 0 if action == "screenshot" and not rest else len(names), usage)
    command: dict[str, Any] = {name.lower(): word for name, word in zip(names, rest)}  # noqa: B905
    command.update({name: bool(options[f"--{name}"]) for name in flags}, action=action)
    for name in filter(options.get, numbers):
        if not options[name][-1].isdecimal() or len(options[name][-1]) > 9:
            raise Error(f"--{name} needs a whole number.")
        command[name] = int(options[name][-1])
    run = client._call("browser", command)["run"]
    if not (os.path.exists(run[0]) and os.path.exists(run[1])):
        raise Error(
            "The browser cannot be seen from here. If it was installed during this turn, the next turn has it. "
            f"An environment of the user's own must show {run[0]} and {run[1]}: see `clawmini-lite docs show browser`."
        )
    os.execv(run[0], [word.encode(errors="surrogateescape") for word in run])


def _rendered_fetch(client: Client, words: list[str]) -> int:
    return _in_browser(client, "fetch", ["URL"], words, "rendered-fetch URL [--offset N] [--settle SECONDS]")


def _browser(client: Client, words: list[str]) -> int:
    usage = "browser open URL | snapshot | click TARGET | type TARGET TEXT | press KEY | screenshot [PATH] | close"
    (action,) = _expect([word for word in words[:1] if word in _BROWSER_WORDS], 1, usage)
    return _in_browser(client, action, _BROWSER_WORDS[action].split(), words[1:], usage)


def _list_tools(client: Client, keys: list[str], as_json: bool) -> int:
    found = client.tools()
    if keys and keys[0] not in found["integrations"]:
        choices = ", ".join(found["integrations"]) or "none yet"
        raise Error(f"No integration {keys[0]!r} has tools to list. Those that have: {choices}.")
    tools = [tool for tool in found["tools"] if not keys or tool["integration"] in keys]
    lines = [
        f"- {tool['integration']} {tool['name']}: {' '.join(tool['description'].split())}\n"
        f"  Arguments: {json.dumps(tool['inputSchema'], ensure_ascii=False)}"
        for tool in tools
    ]
    print(json.dumps(tools, ensure_ascii=False) if as_json else "\n".join(lines) or "There are no tools.")
    sys.stderr.writelines(f"Warning: {problem}\n" for problem in found["problems"])
    return 0


def _tools(client: Client, words: list[str]) -> int:
    rest, options = _parse(words, {}, ("--json", "--wait"))
    if rest[:1] == ["list"] and len(rest) <= 2:
        return _list_tools(client, rest[1:], bool(options["--json"]))
    usage = "tools list [KEY] [--json] | call KEY TOOL [JSON] [--wait] [--json]"
    _, key, tool, text = _expect([*rest, "{}"] if len(rest) == 3 else rest, 4 if rest[:1] == ["call"] else -1, usage)
    try:
        arguments = json.loads(sys.stdin.buffer.read() if text == "-" else text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise Error("""The arguments must be one JSON object, such as '{"query": "invoice"}'.""")
    result = client.call_tool(key, tool, arguments)
    if "request" in result and options["--wait"]:
        outcome = client.wait(result["request"])
        said = outcome["stdout"] + outcome["stderr"] or outcome["verdict"]
        result = {"content": [{"type": "text", "text": said}], "isError": outcome["status"] != "succeeded"}
    texts = [block.get("text", f"[{block['type']}: see it with --json]") for block in result["content"]]
    is_failure = result["isError"] and not options["--json"]
    said = json.dumps(result, ensure_ascii=False) if options["--json"] else "\n".join(texts)
    print(said, file=sys.stderr if is_failure else sys.stdout)
    return int(result["isError"])


def _integrations(client: Client, words: list[str]) -> int:
    _, key, task = _expect(words, 3 if words[:1] == ["exec"] else -1, "integrations exec KEY TASK")
    outcome = client.delegate(key, task)
    if outcome["status"] != "succeeded":
        raise Error(f"{outcome['status']}: {outcome['error']}")
    print(outcome["output"])
    return 0


def _mcp_answer(client: Client, method: Any, given: Any) -> dict[str, Any]:
    if method == "initialize":
        versions, asked = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"), given.get("protocolVersion")
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "clawmini", "version": "1"}}
        return {"result": {"protocolVersion": asked if asked in versions else versions[0], **about}}
    if method == "tools/list":
        tools = [
            {
                "name": f"{tool['integration']}__{tool['name']}",
                "description": tool["description"],
                "inputSchema": tool["inputSchema"],
                "annotations": {"readOnlyHint": tool["readOnly"]},
            }
            for tool in client.tools()["tools"]
        ]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        key, _, tool = str(given.get("name")).partition("__")
        try:
            result = client.call_tool(key, tool, given.get("arguments"))
        except Error as error:  # As a result, the model reads it.
            result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
        result.pop("request", None)
        return {"result": result}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


def _mcp(client: Client, words: list[str]) -> int:
    import threading

    _expect(words, 0, "mcp")
    writing, room = threading.Lock(), threading.Semaphore(16)  # A turn may hold only so many connections.

    def respond(line: bytes) -> None:
        message: Any = {"id": None}
        try:
            read = json.loads(line)
            if read.keys() and not read.keys() >= {"id", "method"}:
                return  # A notification.
            message["id"] = read["id"]
            with room:
                message.update(_mcp_answer(client, read["method"], read.get("params") or {}))
        except Error as error:
            message["error"] = {"code": -32603, "message": str(error)}
        except (ValueError, LookupError, AttributeError, RecursionError):
            message["error"] = {"code": -32600, "message": "This is not a JSON-RPC request."}
        with writing:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    for line in filter(bytes.strip, sys.stdin.buffer):
        threading.Thread(target=respond, args=(line,)).start()
    return 0


_COMMANDS = {
    "reply": _reply,
    "log": _reply,
    "tool": _tool,
    "tools": _tools,
    "mcp": _mcp,
    "integrations": _integrations,
    "fetch-pending": _fetch_pending,
    "history": _history,
    "actions": _actions,
    "propose": _propose,
    "jobs": _jobs,
    "observations": _observations,
    "docs": _docs,
    "rendered-fetch": _rendered_fetch,
    "browser": _browser,
    "requests": _requests,
    "request": _request,
    "subagents": _subagents,
}


def _run(words: list[str]) -> int:
    command = words[0] if words else ""
    own_words = words[: words.index("--")] if "--" in words else words
    if command == "tool":  # Its payload may be any text.
        own_words = own_words[:2]
    asks_for_help = {"-h", "--cli-help"} if command == "request" and len(words) > 2 else {"-h", "--cli-help", "--help"}
    if asks_for_help.intersection(own_words):
        print(__doc__.partition("\n")[2].strip())
        return 0
    if command not in _COMMANDS:
        raise Error(f"Give one of the commands {', '.join(_COMMANDS)}. See clawmini-lite -h.")
    return _COMMANDS[command](Client(), words[1:])


def _deny(reason: object) -> None:
    try:
        posix.write(2, f"{reason}\n".encode(errors="replace"))
    finally:
        posix._exit(2)


def _hook(words: list[str]) -> None:
    """Most CLIs run the tool unless their hook exits with 2. So every end but the server's yes is that one."""
    try:
        signal = __import__("_signal")  # The module `signal` would import enum.
        for name in ("ALRM", "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU"):
            cause = "took too long" if name == "ALRM" else "was interrupted"
            signal.signal(getattr(signal, f"SIG{name}"), lambda *_, cause=cause: _deny(f"Not run: its check {cause}."))
        signal.alarm(_HOOK_PATIENCE_SECONDS)
        (cli,) = _expect(words, 1, "hook CLI")
        answer = Client()._send("POST", f"hook/{_escaped(cli)}", sys.stdin.buffer.read())
        if answer["allowed"] is True:
            posix._exit(0)
        _deny(answer["reason"])
    except BaseException as error:
        _deny(f"Not run, because it could not be checked. {error if isinstance(error, Error) else repr(error)}")


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        _hook(sys.argv[2:])
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        code = _run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        posix._exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except (Error, OSError) as error:
        sys.exit(f"Error: {error}")
    sys.exit(code)


if __name__ == "__main__":
    main()
