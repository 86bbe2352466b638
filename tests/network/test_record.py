"""What the log keeps of the network, and what it must not."""

import json

from tests.network.conftest import fetch
from tests.support.processes import eventually
from tests.support.redis_server import free_port

KEY = "sk-real-0123456789abcdef"


def everything_kept(claw):
    files = [path for name in ("state", "logs", "homes") for path in (claw.folder / name).rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files if path != claw.workspace.secrets_file)


def test_each_decision_is_logged_once_with_its_rules_and_repeats_are_counted(claw, sites):
    free, guarded, blocked = sites
    policy = {"destination": guarded.place, "allow": [{"methods": ["GET"], "pathPrefixes": ["/docs"]}]}
    claw.write(
        ".clawmini/sandbox.json",
        {"network": {"allowedDomains": [free.place, guarded.place]}, "sandbox": {"requestPolicies": [policy]}},
    )
    claw.write("main/query", "?token=only-in-a-query")
    fetches = [free.fetch("/a$(cat query)", quiet=True)] * 3 + [guarded.fetch("/docs/x$(cat query)", quiet=True)]
    fetches += [guarded.fetch("/docs", method="DELETE", quiet=True), blocked.fetch(quiet=True)]

    reply = claw.reply("; ".join(fetches))

    assert reply.split() == ["200"] * 4 + ["403"] * 2
    decided = claw.events("ConnectionDecided")
    outcomes = [(e["event"]["destination"], e["event"]["allowed"], e["content"]) for e in decided]
    assert (free.place, True, None) in outcomes
    assert (guarded.place, True, {"method": "GET", "path": "/docs/x"}) in outcomes
    assert (guarded.place, False, {"method": "DELETE", "path": "/docs"}) in outcomes
    assert (blocked.place, False, None) in outcomes
    [repeated] = claw.events("ConnectionsRepeated")
    assert [decided[0]["seq"], 2] in repeated["event"]["repeats"]
    rules = json.loads(claw.run("audit", "blob", decided[0]["event"]["rules"]).stdout)
    assert rules["network"]["domains"] == [free.place, guarded.place]
    assert b"only-in-a-query" not in everything_kept(claw)
    assert [method for method, _, _ in guarded.seen] == ["GET"]


def test_nothing_is_reached_while_the_log_cannot_be_written(claw, site):
    claw.reply(f"/sandbox allow {site.place}")
    claw.send(f"touch ready; until [ -e go ]; do sleep 0.05; done; {site.fetch()} > answer; touch done", wait=False)
    eventually((claw.root / "main/ready").exists)
    with claw.redis() as client:
        client.config_set("maxmemory", 1)
        claw.write("main/go", "")
        eventually((claw.root / "main/done").exists)
        client.config_set("maxmemory", 0)

    assert (claw.root / "main/answer").read_text().split()[-1] == "503"
    assert not site.seen


def test_a_secret_reaches_its_host_in_its_header_and_nowhere_else(claw, sites):
    home, elsewhere, _ = sites
    claw.add_agent("other")
    claw.reply(f"/sandbox global allow {home.place} {elsewhere.place}")
    claw.run("secrets", "set", "SERVICE", "--host", home.place, "--agent", "main", stdin=f"{KEY}\r\n")
    headers = ["Authorization: Bearer $SERVICE", "X-Other: $SERVICE"]

    shown = claw.reply(f"echo $SERVICE; env; {home.fetch(headers=headers)}; {elsewhere.fetch(headers=headers)}")

    placeholder = shown.split()[0]
    assert "placeholder" in placeholder
    assert "[secret]" not in shown
    assert (home.seen[0][2]["Authorization"], home.seen[0][2]["X-Other"]) == (f"Bearer {KEY}", placeholder)
    assert elsewhere.seen[0][2]["Authorization"] == f"Bearer {placeholder}"
    claw.reply(home.fetch(headers=[f"Authorization: {placeholder}"]), "other")
    assert home.seen[1][2]["Authorization"] == placeholder
    assert claw.reply(f"echo {KEY}") == "[secret]"
    assert KEY.encode() not in everything_kept(claw)
    assert claw.workspace.secrets_file.stat().st_mode & 0o077 == 0
    assert KEY not in claw.run("secrets", "list", "--json").stdout + claw.reply("/sandbox")

    claw.run("secrets", "remove", "SERVICE", "--agent", "main")
    assert claw.reply("echo ${SERVICE-unset}") == "unset"


def test_a_bad_secret_is_refused_with_the_fix(stopped):
    def refused(name="KEY", host="example.com", agent="main", value="value", *more):
        return stopped.run("secrets", "set", name, "--host", host, "--agent", agent, *more, stdin=value, code=1).stderr

    assert "no scheme or path" in refused(host="https://example.com/v1")
    assert "Did you mean 'main'" in refused(agent="mian")
    assert "one line" in refused(value="two\nlines")
    assert "hunter2" not in refused(name="KEY=hunter2")
    assert "cannot carry a secret" in refused("KEY", "example.com", "main", "value", "--header", "Host")
    assert stopped.json("secrets", "list") == []


def test_our_own_listeners_are_refused_even_when_listed(stopped, outside_redis, site):
    stopped.env["CLAWMINI_REDIS_URL"] = outside_redis.url
    api_port = free_port()
    stopped.configure(api={"port": api_port}, web={"publicUrl": f"http://localhost:{site.server_port}"})
    places = [f"127.0.0.1:{outside_redis.port}", f"localhost:{outside_redis.port}", f"127.0.0.1:{api_port}", site.place]
    stopped.write(".clawmini/sandbox.json", {"network": {"allowedDomains": places}})
    stopped.run("up")

    reply = stopped.reply("; ".join(fetch(f"http://{place}/", quiet=True) for place in places))

    assert reply.split() == ["403"] * 4
    assert {event["event"]["rule"] for event in stopped.events("ConnectionDecided")} == {"own_listener"}
    assert stopped.api("GET", "/api/requests") == []


def test_a_policy_that_runs_in_the_sandbox_gets_no_key(claw):
    claw.add_agent("mixed", driver="claude", commands={"new": 'eval "$CLAW_CLI_MESSAGE"'}, env={"SERVICE": KEY})
    claw.run("secrets", "set", "SERVICE", "--host", "example.com", "--agent", "mixed", stdin=KEY)
    claw.add_policy("inside", "sh", "-c", "env > seen", environment="sandbox", autoApprove=True)

    claw.reply("clawmini-lite request inside", "mixed")

    seen = (claw.root / "mixed/seen").read_text()
    assert "PATH=" in seen
    assert KEY not in seen


def test_a_secret_in_a_host_name_is_not_logged_in_lower_case(claw):
    claw.add_agent("leaky", env={"MY_TOKEN": "MixedCaseToken"})

    assert claw.reply(fetch("http://$MY_TOKEN.example.com/", quiet=True), "leaky") == "403"

    assert [event["event"]["destination"] for event in claw.events("ConnectionDecided")] == ["[secret]:80"]
    assert b"mixedcasetoken" not in everything_kept(claw)
