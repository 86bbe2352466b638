"""Limits that are tried on the turns of a running server: their time, their network, and the pages that show them."""

import contextlib
import json
import os
import re
import signal
import time

from tests.adapters.fake_telegram import FakeTelegram
from tests.commits.test_commit import git
from tests.drivers import fake
from tests.fuzz.limit_rig import command_with, probe, succeeds
from tests.fuzz.server_probes import with_a_clock
from tests.permissions.test_hook import hook
from tests.proxy.rig import HOST, Proxy
from tests.support import mcp_server
from tests.support.processes import eventually, is_alive
from tests.support.visitor import Visitor
from tests.web.test_pages import Browser

_SHORT = {"lowered": 8, "margin": 6, "slack": 0, "times": 100}  # The server's timers run by a monotonic clock.


def _cli(rig):
    program = fake.install(rig.folder(), "claude")
    return fake.FakeAgent(rig.claw, rig.chat(), program=str(program))


# Time


@probe("TURN_SECONDS", **_SHORT)
def turn(rig, seconds):
    with rig.server_with("TURN_SECONDS") as other:
        return seconds * (other.claw.send(f"sleep {seconds}")["status"] == "succeeded")


@probe("AGENT_SILENCE_SECONDS", **_SHORT)
def silence(rig, seconds):
    with rig.server_with("AGENT_SILENCE_SECONDS") as other:
        return seconds * (_cli(other).send(f"init(); time.sleep({seconds}); result('a')")["status"] == "succeeded")


@probe("ACTION_SECONDS", **_SHORT)
def action(rig, seconds):
    with rig.server_with("ACTION_SECONDS") as other:
        other.claw.add_policy("slow", "sleep", str(seconds))
        return seconds * (other.claw.approve(other.claw.ask("slow"))["status"] == "succeeded")


@probe("TOOL_LISTING_SECONDS", margin=20, slack=0, times=2)
def tool_listing(rig, seconds):
    entry = mcp_server.entry(rig.folder())
    slow = {"command": "sh", "args": ["-c", f'sleep {seconds}; exec "$@"', "sh", entry["command"], *entry["args"]]}
    with rig.written("integrations.json", {"integrations": {"a": slow}}), rig.turn() as agent:
        return seconds * ("read_email" in json.dumps(agent._call("tools")))


def _delegated(rig, tasks):
    """How many of these tasks, begun at once, are done. The fake CLI runs each as Python."""
    program = fake.install(rig.folder(), "claude")
    program.write_text(program.read_text().replace("stdin.read()", "stdin.read().rpartition('Task:\\n')[2]"))
    entry = {"delegatedBackend": "claude", "connector": "Box"}
    keys = {"driver": "claude", "program": str(program), "env": {"ANTHROPIC_API_KEY": fake.KEY}}
    script = "".join(f"clawmini-lite integrations exec a \"{task}; answer('QQQ')\" & " for task in tasks)
    with rig.written("integrations.json", {"integrations": {"a": entry}}):
        return rig.claw.reply(f"{script}wait", rig.chat("sh", **keys)).count("QQQ")


@probe("DELEGATED_AT_ONCE", times=5, is_count=True)
def delegated(rig, count):
    return _delegated(rig, ["time.sleep(15)"] * count)


@probe("DELEGATED_SECONDS", **_SHORT)
def delegated_time(rig, seconds):
    with rig.server_with("DELEGATED_SECONDS") as other:
        return seconds * _delegated(other, [f"time.sleep({seconds})"])


@probe("COMMAND_ANSWER_SECONDS", margin=60, times=100)
def command_answer(rig, seconds):
    with with_a_clock(rig) as claw:
        claw.write(".clawmini/permissions.json", {"rules": [{"command": "echo", "action": "ask"}]})
        claw.send(hook("echo a"), wait=False)
        [request] = eventually(lambda: claw.state()["requests"])
        claw.advance_clock(seconds)
        claw.api("POST", f"/api/requests/{request}/approve", {}, status=None)
        claw.settle()
        return seconds * ("exit 0" in claw.transcript(role="agent")[-1]["content"])


@probe("RESULT_GRACE_SECONDS", margin=2, times=100)
def result_grace(rig, seconds):
    agent = _cli(rig)
    assert agent.reply(f"answer('a'); time.sleep({seconds}); open('late', 'w')") == "a"
    return seconds * (agent.directory / "late").exists()


def _sleeper(rig, script):
    directory = rig.claw.root / (chat := rig.chat())
    rig.claw.send(script, chat, wait=False)
    eventually((directory / "began").exists)
    return chat, directory / "late"


@probe("KILL_GRACE_SECONDS", margin=1, times=100)
def kill_grace(rig, seconds):
    chat, late = _sleeper(
        rig, f"trap 'trap \"\" TERM; sleep {seconds}; : >late; exit' TERM; : >began; sleep 600 & wait"
    )
    rig.claw.send("/stop", chat)
    rig.claw.settle(chat)
    return seconds * late.exists()


@probe("SHUTDOWN_GRACE_SECONDS", margin=3, times=100)
def shutdown_grace(rig, seconds):
    with rig.server_with("SHUTDOWN_GRACE_SECONDS") as other:
        [server] = other.claw.server_pids()
        _, late = _sleeper(other, f": >began; sleep {seconds}; : >late")
        os.kill(server, signal.SIGTERM)
        eventually(lambda: not is_alive(server))
        return seconds * late.exists()


@probe("WEB_IDLE_SECONDS", lowered=4, margin=2, times=2)
def idle_connection(rig, seconds):
    with rig.server_with("WEB_IDLE_SECONDS") as other:
        visitor = Visitor(other.claw).with_token("a")
        with contextlib.closing(visitor.connect()) as connection, contextlib.suppress(ConnectionError):
            for wait in (0, seconds):
                time.sleep(wait)
                connection.request("GET", "/api/chats", headers=visitor.headers)
                connection.getresponse().read()
            return seconds
        return 0


@probe("PAIRING_SECONDS", lowered=8, margin=7, slack=0, times=2)
def pairing(rig, seconds):
    telegram = FakeTelegram().start()
    with rig.another_workspace() as claw, contextlib.ExitStack() as stack:
        stack.callback(telegram.stop)
        words = ("adapters", "add", "telegram", "--token-env", "TOKEN", "--api-base", telegram.api_base)
        process = claw.spawn(*command_with("PAIRING_SECONDS"), *words, env={"TOKEN": telegram.token})
        code = eventually(lambda: re.search(r"  (pair-\S+)\n", (claw.root / ".output-0").read_text()))[1]
        time.sleep(seconds)
        telegram.say(code)
        process.wait()
        return seconds * claw.workspace.adapter_file("telegram").exists()


@probe("AGENT_JOB_GAP_SECONDS", is_floor=True, times=0.2)
def job_gap(rig, seconds):
    with rig.turn() as agent:
        return seconds * succeeds(agent.add_job, {"id": "a", "schedule": {"every": f"{seconds}s"}, "reply": "a"})


# The network. No destination is allowed, so nothing is looked up or reached.


@probe("PROXY_CONNECTIONS", times=3, is_count=True)
def proxy_connections(rig, count):
    with contextlib.closing(Proxy(rig.claw.workspace, rig.folder(), {})) as proxy:
        served = 0
        proxy.start(tcp=True)
        for client in reversed([proxy.client() for _ in range(count)]):
            with contextlib.suppress(ConnectionError):
                client.send("CONNECT", f"{HOST}:443", host=f"{HOST}:443")
            served += client.begin().status != 503
        return served


# Cards and pages


@probe("COMMIT_FILES_SHOWN", times=40)
def commit_files(rig, count):
    directory = rig.claw.root / (chat := rig.chat("echo 'fix: a'"))
    for words in (("init",), ("config", "user.name", "Ada"), ("config", "user.email", "ada@example.com")):
        git(directory, *words)
    for number in range(count):
        (directory / f"Q{number}Q").write_text("a")
    request = re.search(r"Request (\w+) has the commit", rig.claw.reply("/commit", chat))[1]
    return len(re.findall(r"Q\d+Q", rig.claw.request(request)["card"]))


def _shown(rig, path):
    answer = Visitor(rig.claw).log_in().ask("GET", path)
    assert answer.status == 200, answer.text
    return answer.text


@probe("WEB_TIMELINE_EVENTS", times=5)
def timeline(rig, count):
    with rig.turn() as agent:
        for number in range(count):
            agent.reply(f"Q{number}Q", [])
        return len(set(re.findall(r"Q\d+Q", _shown(rig, f"/audit?chat={agent.chat}&kind=AgentReplied"))))


@probe("WEB_CHATS_LISTED")
def chats_listed(rig, count):
    """The open chat is the latest, so it takes no place of its own."""
    with rig.another_workspace() as claw:
        claw.up()
        for number in range(count - 1):
            claw.api("POST", "/api/chats", {"id": f"a{number}"}, status=201)
        claw.send("true")
        return len(set(re.findall(r'href="/chats/(main|a\d+)"', Browser(claw).log_in().page("/chats/main"))))


@probe("WEB_SEARCH_CHARACTERS", times=20)
def search(rig, length):
    """Whether the last character counts."""
    rig.claw.send("Q" * length, chat := rig.chat("true"))
    found = ["QQQ" in _shown(rig, f"/chats/{chat}/search?words={'Q' * (length - 1)}{last}") for last in "QZ"]
    return length * (found == [True, False])


@probe("WEB_CARD_BYTES", times=100)
def card(rig, size):
    with rig.turn() as agent:
        rig.claw.write(agent.directory / "a", "Q" * size)
        agent._call("requests", {"policy": "show", "args": ["{{a}}"], "files": {"a": "a"}})
        return sum(map(len, re.findall("Q{10,}", _shown(rig, f"/chats/{agent.chat}"))))


@probe("WEB_DIFFERENCES", times=3)
def differences(rig, count):
    allowing, denying = ({"rules": [{"command": "echo", "action": action}]} for action in ("allow", "deny"))
    with rig.written("permissions.json", allowing), rig.turn() as agent:
        for number in range(count):
            agent._call("hook/claude", {"tool_name": "Bash", "tool_input": {"command": f"echo {number}"}})
        browser = Browser(rig.claw).log_in()
        asked = browser.post("/audit/what-if", file="permissions", rules=json.dumps(denying), chat=agent.chat)
        return browser.finished(asked["html"]).count("Receipt")


@probe("WEB_DRAFT_CHARACTERS", margin=1000, slack=0, times=10)
def draft(rig, length):
    agent = _cli(rig)
    with Visitor(rig.claw).log_in().open("GET", f"/chats/{agent.chat}/events") as events:
        events.readline()
        agent.send(f"init(); delta('Q' * {length} + ' END' + ' a' * 200); wait_for('gate'); result('a')", wait=False)
        shown = next(line for line in events if b" END" in line)
    (agent.directory / "gate").touch()
    return shown.count(b"Q")
