"""Limits that are tried on a running server, through the user API, the agent API and the web listener."""

import contextlib
import json
import socket
from urllib.parse import urlencode, urlsplit

from clawmini.core import limits
from clawmini.core.roles import ROLES
from clawmini_cli import lite
from tests.fuzz.limit_rig import probe, succeeds
from tests.support import mcp_server
from tests.support.redis_server import free_port
from tests.support.visitor import Visitor


def furnish(claw):
    claw.add_policy("show", "true")


def _sent(rig, **fields):
    return rig.accepts("POST", f"/api/chats/{rig.chat('true')}/messages", {"message": "a", "wait": True, **fields})


def _job(name="a", every="1d", reply="a"):
    return {"id": name, "schedule": {"every": every}, "reply": reply}


def _asks(agent, **fields):
    return succeeds(agent._call, "requests", {"policy": "show", **fields})


def _answered(connect, count, head="GET / HTTP/1.1\r\nHost: localhost\r\n"):
    """How many of so many open connections get an answer."""
    answered = 0
    with contextlib.ExitStack() as held:
        for _ in range(count):
            connection = held.enter_context(connect())
            with contextlib.suppress(ConnectionError):
                connection.sendall(f"{head}\r\n".encode())
                answered += connection.recv(4096).startswith(b"HTTP")
    return answered


# The user's side


@probe("MESSAGE_BYTES", times=100)
def message(rig, size):
    return size * _sent(rig, message="a" * size)


@probe("MESSAGE_IN_VARIABLE_BYTES")
def message_in_variable(rig, size):
    chat = rig.chat('printf %s "$CLAW_CLI_MESSAGE" | tr -cd Q | wc -c')
    return int(rig.claw.reply("Q" * size, chat))


@probe("ATTACHMENT_BYTES", times=100)
def attachment(rig, size):
    return size * _sent(rig, files=[str(rig.file(".clawmini/tmp/a", size))])


@probe("ATTACHMENTS", times=100)
def attachments(rig, count):
    return count * _sent(rig, files=[str(rig.file(f".clawmini/tmp/a{n}", 1)) for n in range(count)])


@probe("NAME_CHARACTERS", times=1000)
def name(rig, length):
    return length * rig.accepts("POST", "/api/chats", {"id": "a" * length})


@probe("QUEUED_TURNS", is_count=True)
def queued(rig, count):
    with rig.turn() as agent:
        return sum(rig.accepts("POST", f"/api/chats/{agent.chat}/messages", {"message": ":"}) for _ in range(count))


@probe("JOBS", times=2, is_count=True)
def jobs(rig, count):
    chat = rig.chat()
    added = sum(rig.accepts("POST", f"/api/chats/{chat}/cron", _job(f"a{n}", "300d")) for n in range(count))
    rig.accepts("DELETE", f"/api/chats/{chat}")
    return added


@probe("JOB_BYTES", margin=200, times=100)
def job(rig, size):
    return size * rig.accepts("POST", f"/api/chats/{rig.chat()}/cron", _job(reply="a" * size))


@probe("OBSERVATIONS_IN_A_LIST", times=100_000)
def observations(rig, count):
    return count * rig.accepts("GET", f"/api/observations?limit={count}")


@probe("REMINDER_SECONDS", times=100)
def reminder(rig, seconds):
    with rig.written(
        "integrations.json", {"integrations": {"a": {"calendar": {"ics": "/a", "remindBefore": seconds}}}}
    ):
        return seconds * ("remindBefore" not in json.dumps(rig.claw.api("GET", "/api/status")))


@probe("CALENDAR_BYTES", times=100)
def calendar(rig, size):
    feed = rig.claw.write("feed.ics", "BEGIN:VCALENDAR\nEND:VCALENDAR\n".ljust(min(size, 2 * limits.CALENDAR_BYTES)))
    with feed.open("r+b") as file:
        file.truncate(size)
    with rig.written("integrations.json", {"integrations": {"a": {"calendar": {"ics": str(feed), "paused": True}}}}):
        return size * ("20 MiB" not in json.dumps(rig.claw.api("GET", "/api/calendar/events", status=None)))


@probe("ROUTER_SECONDS", margin=4, times=100)
def router(rig, seconds):
    chat, routing = rig.chat(), f"""sleep {seconds}; echo '{{"message": "echo {seconds}"}}'"""
    rig.claw.write(f".clawmini/chats/{chat}/settings.json", {"defaultAgent": chat, "routers": [routing]})
    return int(rig.claw.reply("echo 0", chat))


# What an agent prints and sends


@probe("REPLY_BYTES", times=1000)
def reply(rig, size):
    return rig.claw.reply(f"head -c {size} /dev/zero | tr '\\0' Q", rig.chat()).count("Q")


def _printed(rig, size):
    rig.claw.send("a", chat := rig.chat(f"head -c {size} /dev/zero | tr '\\0' Q >&2"))
    return next(filter(None, ((line["content"] or {}).get("stderr") for line in rig.claw.events(chat=chat))))


@probe("OUTPUT_IN_LOG_BYTES", times=100)
def output_in_log(rig, size):
    return _printed(rig, size)["text"].count("Q")


@probe("OUTPUT_BYTES", times=30)
def output(rig, size):
    return len(rig.claw._call("GET", f"/api/blobs/{_printed(rig, size)['blob']}")[1])


@probe("AGENT_POSTS", times=2, is_count=True)
def posts(rig, count):
    with rig.turn() as agent:
        return sum(succeeds(agent.tool, "a", None) for _ in range(count))


@probe("AGENT_POST_BYTES", margin=17 * limits.MIB, times=3, is_count=True)
def post_bytes(rig, size):
    with rig.turn() as agent:
        rig.file(agent.directory / "a", each := 16 * limits.MIB)
        return sum(each * succeeds(agent.reply, "a", ["a"]) for _ in range(size // each))


@probe("PAGE_BYTES", margin=limits.MIB, times=5, is_count=True)
def page(rig, size):
    with rig.turn() as agent:
        for _ in range(size // (each := 300_000)):
            rig.claw.send("Q" * each, agent.chat, wait=False)
        return agent.fetch_pending().count("Q") - each  # The last message may pass the limit.


@probe("AGENT_CONNECTIONS", is_count=True)
def connections(rig, count):
    with rig.turn() as agent:
        return _answered(lambda: contextlib.closing(agent._connect()), count)


@probe("AGENT_TCP_CONNECTIONS", times=3, is_count=True)
def tcp_connections(rig, count):
    """In a workspace of its own, because agents use the port where there is one."""
    with rig.another_workspace() as claw:
        claw.configure(api={"port": (port := free_port())})
        claw.up()
        return _answered(lambda: socket.create_connection(("127.0.0.1", port)), count)


@probe("GUARD_DECISIONS", times=2, is_count=True)
def decisions(rig, count):
    call = {"tool_name": "Bash", "tool_input": {"command": "true"}}
    with rig.written("permissions.json", {"rules": [{"command": "true", "action": "allow"}]}), rig.turn() as agent:
        allowed = 0
        for _ in range(count):
            with contextlib.suppress(lite.Error):
                allowed += agent._call("hook/claude", call)["allowed"]
        return allowed


@probe("TRAIL_STEPS", times=100_000)
def trail(rig, count):
    with rig.turn() as agent:
        return count * succeeds(agent._call, f"actions?limit={count}")


@probe("PROPOSAL_CHANGES", times=100)
def proposal_changes(rig, count):
    with rig.turn() as agent:
        changes = [f"set env.A{n} a" for n in range(count)]
        return count * succeeds(agent._call, "proposals", {"file": "agent", "changes": changes})


@probe("PROPOSAL_BYTES", margin=100)
def proposal(rig, size):
    with rig.turn() as agent:
        return size * succeeds(agent._call, "proposals", {"file": "agent", "changes": [f"set env.A {'a' * size}"]})


@probe("OPEN_REQUESTS", times=5, is_count=True)
def open_requests(rig, count):
    with rig.turn() as agent:
        return sum(_asks(agent, args=[str(n)]) for n in range(count))


@probe("REQUEST_FILE_BYTES", times=1000)
def request_file(rig, size):
    with rig.turn() as agent:
        rig.file(agent.directory / "a", size)
        return size * _asks(agent, args=["{{a}}"], files={"a": "a"})


@probe("REQUEST_FILES", times=100)
def request_files(rig, count):
    with rig.turn() as agent:
        names = [rig.file(agent.directory / f"a{n}", 1).name for n in range(count)]
        return count * _asks(agent, args=[f"{{{{{it}}}}}" for it in names], files={it: it for it in names})


@probe("ARGUMENT_BYTES")
def argument(rig, size):
    with rig.turn() as agent:
        return size * _asks(agent, args=["a" * size])


@probe("ALL_ARGUMENTS_BYTES", margin=1024, times=6)
def arguments(rig, size):
    with rig.turn() as agent:
        return size * _asks(agent, args=["a" * (size // 16)] * 16)


def _previewed(rig, files, size):
    with rig.turn() as agent:
        names = [rig.claw.write(agent.directory / f"a{n}", "§" * size).name for n in range(files)]
        _asks(agent, args=[f"{{{{{it}}}}}" for it in names], files={it: it for it in names})
        return rig.claw.transcript(agent.chat, "policy")[-1]["content"].count("§")


@probe("PREVIEW_CHARACTERS", times=1000)
def preview(rig, length):
    return _previewed(rig, 1, length)


@probe("ALL_PREVIEWS_CHARACTERS", times=1000)
def previews(rig, length):
    return _previewed(rig, 20, length // 20)


@probe("INLINE_RESULT_CHARACTERS", times=100)
def inline_script(rig, length):
    script = rig.claw.write(".clawmini/policy-scripts/long", "#!/bin/sh\n".ljust(length), mode=0o755)
    rig.claw.add_policy("long", str(script))
    with rig.turn() as agent:
        return len(agent._call("policies/long").get("script", ""))


@probe("AGENT_JOBS", is_count=True)
def agent_jobs(rig, count):
    with rig.turn() as agent:
        return sum(succeeds(agent.add_job, _job(f"a{n}")) for n in range(count))


@probe("AGENT_JOB_CHANGES", is_count=True)
def agent_job_changes(rig, count):
    with rig.turn() as agent:
        return sum(succeeds(agent.add_job, _job(reply=str(n))) for n in range(count))


@probe("AGENT_JOB_RUNS", margin=48, times=2, is_count=True)
def agent_job_runs(rig, slots):
    with rig.turn() as agent:
        return sum(48 * succeeds(agent.add_job, _job(f"a{n}", "30m")) for n in range(slots // 48))


@probe("QUEUED_SUBAGENT_TURNS", is_count=True)
def subagent_prompts(rig, count):
    with rig.turn() as agent:
        prompts = ({"prompt": "sleep 300", "id": f"a{n}", "wait": False} for n in range(count))
        spawned = sum(succeeds(agent._call, "subagents", prompt) for prompt in prompts)
        return spawned - sum(bool(turn) for turn in rig.claw.state(agent.chat)["running"]) + 1


@probe("INTEGRATION_TOOLS")
def tools(rig, count):
    entry = mcp_server.entry(folder := rig.claw.root.with_name(f"server-{count}"))
    (folder / "tools.json").write_text(json.dumps({f"tool{n}": {} for n in range(count)}))
    with rig.written("integrations.json", {"integrations": {"a": entry}}):
        return json.dumps(rig.claw.api("GET", "/api/integrations/a", status=None)).count('"name": "tool')


@probe("TOOL_RESULT_BYTES", margin=limits.MIB)
def tool_listing(rig, size):
    entry = mcp_server.entry(folder := rig.claw.root.with_name(f"server-{size}"))
    (folder / "tools.json").write_text(json.dumps({"tool": {"title": "a" * size}}))
    with rig.written("integrations.json", {"integrations": {"a": entry}}):
        return size * json.dumps(rig.claw.api("GET", "/api/integrations/a", status=None)).count('"name": "tool')


# Lifetimes, on a server whose clock is stepped


@contextlib.contextmanager
def with_a_clock(rig):
    with rig.another_workspace() as claw:
        furnish(claw)
        claw.serve_with_clock(*ROLES, "web")
        yield claw


@probe("REQUEST_SECONDS", margin=300)
def request_life(rig, seconds):
    with with_a_clock(rig) as claw:
        request = claw.ask("show")
        claw.advance_clock(seconds)
        return seconds * (claw.api("POST", f"/api/requests/{request}/approve", {}, status=None)[0] == 200)


@probe("LOGIN_LINK_SECONDS", margin=60)
def link_life(rig, seconds):
    with with_a_clock(rig) as claw:
        link = (visitor := Visitor(claw)).new_link()
        claw.advance_clock(seconds)
        return seconds * (visitor.try_link(link).status == 200)


@probe("WEB_SESSION_SECONDS", margin=300)
def session_life(rig, seconds):
    with with_a_clock(rig) as claw:
        visitor = Visitor(claw).log_in()
        claw.advance_clock(seconds)
        return seconds * (visitor.status() == 200)


# The web listener


@probe("TOKENS", is_count=True)
def tokens(rig, count):
    return sum(rig.accepts("POST", "/api/tokens", {"name": f"a{n}"}) for n in range(count))


@probe("WEB_SESSIONS", times=3, is_count=True)
def sessions(rig, count):
    url = Visitor(rig.claw).url
    return sum(it.status() == 200 for it in [Visitor(rig.claw, url).log_in() for _ in range(count)])


@probe("USAGE_DAYS", times=1000)
def usage(rig, days):
    return days * (Visitor(rig.claw).log_in().status(f"/usage?days={days}") == 200)


@probe("WEB_FORM_FIELDS", margin=1, times=20)
def form(rig, count):
    fields = urlencode({"message": "/stop"}) + "&a=" * count
    return count * (Visitor(rig.claw).log_in().ask("POST", f"/chats/{rig.chat()}/messages", fields).status < 400)


@probe("WEB_CONNECTIONS", times=2, is_count=True)
def web_connections(rig, count):
    visitor = Visitor(rig.claw).log_in()
    asked = f"GET /api/default-chat HTTP/1.1\r\nHost: {urlsplit(visitor.url).netloc}\r\n"
    asked += f"Cookie: {visitor.headers['Cookie']}\r\n"
    return _answered(lambda: socket.create_connection(("127.0.0.1", urlsplit(visitor.url).port)), count, asked)


@probe("LOGIN_LINKS", is_count=True)
def links(rig, count):
    visitor = Visitor(rig.claw)
    made = [visitor.new_link() for _ in range(count)]
    return sum(visitor.try_link(link).status == 200 for link in reversed(made))
