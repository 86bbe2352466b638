"""Ways in which approvals have failed the users of similar systems."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tests.requests.bench import Desk
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually, kill, tree


def approve_together(claw, request_id, clients):
    barrier = Barrier(clients)

    def approve(_):
        barrier.wait()
        return claw.api("POST", f"/api/requests/{request_id}/approve", {}, status=None)[0]

    with ThreadPoolExecutor(clients) as pool:
        return sorted(pool.map(approve, range(clients)))


def story(claw, request_id):
    return [event["type"] for event in claw.events() if event["event"].get("request") == request_id]


def test_approval_lost(claw):
    desk = Desk(claw)
    policy, runs = desk.counter()
    request_id = desk.ask(f"{policy} once")
    claw.kill_everything()
    claw.up()
    assert request_id in desk.notice("/pending")
    desk.notice(f"/approve {request_id}")
    assert len(desk.told(request_id)) == 1
    assert runs() == ["once"]


def test_approval_wrong_request(stopped):
    stopped.serve_with_clock()
    desk = Desk(stopped)
    policy, runs = desk.counter(expiresAfter="1h")
    a, b = desk.ask(f"{policy} A"), desk.ask(f"{policy} B")
    stopped.approve(b)
    assert (runs(), desk.status(a)) == (["B"], "pending")

    stopped.advance_clock(3601)
    c = desk.ask(f"{policy} C")
    assert "expired" in stopped.api("POST", f"/api/requests/{a}/approve", {}, status=409)["error"]
    assert (runs(), desk.status(a), desk.status(c)) == (["B"], "expired", "pending")

    assert approve_together(stopped, c, 2) == [200, 409]
    stopped.settle(desk.name)
    assert runs() == ["B", "C"]


def test_approval_wrong_chat(desk):
    other = Desk(desk.claw)
    policy, runs = desk.counter()
    request_id = desk.ask(f"{policy} x")
    listed = other.notice("/pending")
    assert request_id not in listed
    assert "more in other chats" in listed
    assert other.cards() == []
    for command in ("/approve", "/reject"):
        assert "no open request" in other.notice(f"{command} {request_id}")
    assert "has no request" in desk.claw.run("requests", "approve", request_id, "-c", other.name, code=1).stderr
    assert request_id in other.refused(f"clawmini-lite requests cancel {request_id}")
    assert (desk.status(request_id), runs(), other.told(request_id)) == ("pending", [], [])


def test_approval_expired(stopped):
    stopped.serve_with_clock()
    desk = Desk(stopped)
    policy, runs = desk.counter(expiresAfter="60s")
    late, by_default = desk.ask(f"{policy} x"), desk.ask("run-host -- --command true")
    stopped.advance_clock(61)
    assert "expired" in stopped.run("requests", "approve", late, code=1).stderr
    assert "expired" in desk.notice(f"/approve {late}")
    assert desk.told(late) == [f"Request {late} expired before it was answered. Nothing ran."]
    assert story(stopped, late) == ["RequestOpened", "RequestExpired"]
    assert (runs(), desk.status(by_default)) == ([], "pending")

    stopped.advance_clock(7 * 86400)
    eventually(lambda: desk.told(by_default))
    assert desk.status(by_default) == "expired"


def test_approval_changed_script(desk):
    claw, one = desk.claw, "#!/bin/sh\necho ONE\n"
    script = desk.write("job", one, 0o755)
    lines = [
        desk.policy(script),
        desk.policy("sh", script),
        *(f"{desk.policy('sh')} -- {words}" for words in ("job", "-e job", "-eu -o noglob ./job")),
        desk.policy("timeout", "60", "env", "A=b", "./job"),
        f"{desk.policy('sh', environment='sandbox')} job",
        f"{desk.policy('sh')} --file s=job -- {{{{s}}}}",
    ]
    ids = [desk.ask(line) for line in lines]
    desk.write("job", one.replace("ONE", "TWO"), 0o755)
    digest = hashlib.sha256(one.encode()).hexdigest()
    assert [desk.outcome(request_id)["stdout"] for request_id in ids] == ["ONE\n"] * len(ids)
    assert all(digest in card["content"] and "│ echo ONE" in card["content"] for card in desk.cards())
    assert [digest in str(event) for event in claw.events("RequestOpened", desk.name)] == [True] * len(ids)

    installed = claw.write(".clawmini/policy-scripts/job.sh", one, 0o755)
    request_id = desk.ask(desk.policy(installed))
    claw.write(installed, one.replace("ONE", "TWO"), 0o755)
    outcome = desk.outcome(request_id)
    assert (outcome["status"], outcome["stdout"]) == ("failed", "")
    assert "has changed since it was shown" in outcome["error"]


def test_approval_hidden_content(desk):
    argument = "x" * 5994 + "MARKER"
    request_id = desk.ask(f"{desk.policy('echo')} {argument}")
    card = desk.cards()[0]["content"]
    assert card.index(argument) < card.index("/approve")
    assert argument in desk.claw.run("requests", "show", request_id).stdout


def test_audit_missing(stopped, outside_redis):
    claw = stopped
    claw.env["CLAWMINI_REDIS_URL"] = outside_redis.url
    claw.serve("api,turns,projector,scheduler")
    worker = claw.serve("policies")
    desk = Desk(claw)
    policy, runs = desk.counter()
    approved, rejected, held = (desk.ask(f"{policy} {word}") for word in ("yes", "no", "held"))
    claw.approve(approved)
    claw.run("requests", "reject", rejected)
    claw.settle(desk.name)
    assert story(claw, approved) == ["RequestOpened", "RequestApproved", "ActionStarted", "ActionEnded"]
    assert story(claw, rejected) == ["RequestOpened", "RequestRejected"]
    claw.run("audit", "verify")

    kill(*tree(worker))
    claw.run("requests", "approve", held)
    with outside_redis.client() as redis:
        redis.config_set("maxmemory", 1)
        claw.spawn(CLAWMINI, "serve", "--only", "policies")
        eventually(lambda: redis.info("errorstats").get("errorstat_OOM", {}).get("count", 0) >= 8)
        assert runs() == ["yes"]
        redis.config_set("maxmemory", 0)
    eventually(lambda: desk.status(held) == "succeeded")
    assert runs() == ["yes", "held"]


def test_argument_length(desk):
    policy = desk.policy("sh", "-c", 'printf %s "$0" | wc -c')
    asking = f"import clawmini_lite as lite\ntry: print(lite.Client().request('{policy}', %s)['id'])\n"
    asking += "except lite.Error as error: print(error)"
    for args in ("['x' * 300_000]", "['x' * 100_000] * 3", "[''] * 100_000"):
        assert "too long to run" in desk.python(asking % args)
    assert "NUL" in desk.python(asking % r"['a\0b']")
    assert desk.cards() == []
    assert desk.outcome(desk.python(asking % "['x' * 120 * 1024]"))["stdout"].strip() == str(120 * 1024)


def test_four_clients_approve_at_once_and_it_runs_once(desk):
    policy, runs = desk.counter()
    request_id = desk.ask(f"{policy} once")
    assert approve_together(desk.claw, request_id, 4) == [200, 409, 409, 409]
    assert len(desk.told(request_id)) == 1
    assert runs() == ["once"]
