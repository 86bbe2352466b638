"""A blocked destination, its card, and what each answer does."""

import json

from tests.chats.shared import serve_after
from tests.support.processes import eventually

# On a busy machine, one fetch may come over a second after the last.
_UNHURRIED = "from clawmini.service.running import egress; egress._BURST_SECONDS = egress._LONGEST_BURST_SECONDS = 600"


def pending(claw):
    return claw.api("GET", "/api/requests")


def told(claw):
    claw.settle()
    return claw.transcript(role="agent")[-1]["content"]


def test_a_burst_shares_one_card_however_often_it_is_retried_and_a_yes_holds_for_the_session(stopped, sites):
    claw = stopped
    serve_after(claw, _UNHURRIED)
    fetches = "; ".join(site.fetch() for site in (sites[0], sites[1], sites[0], sites[0]))
    blocked = claw.reply(fetches)
    assert blocked.count(" 403") == 4
    assert "user is being asked" in blocked
    claw.reply(sites[0].fetch())

    [request] = pending(claw)
    assert (request["kind"], request["args"]) == ("domain", [sites[0].place, sites[1].place])
    [card] = claw.transcript(role="policy")
    assert f"{sites[1].place}  (on this server" in card["content"]
    assert not sites[0].seen

    claw.reply(f"/approve {request['id']}")
    assert "for this session" in told(claw)
    assert sites[0].place in told(claw)
    assert claw.reply(sites[1].fetch()) == "hello 200"
    assert claw.request(request["id"])["status"] == "approved"
    assert "already approved" in claw.reply(f"/approve {request['id']} always")
    assert not claw.workspace.sandbox_file.exists()

    claw.kill_everything()
    claw.up()
    assert claw.reply(sites[0].fetch()) == "hello 200"
    assert claw.reply(f"/new {sites[0].fetch()}").endswith("403")
    claw.run("audit", "verify")


def test_always_is_written_for_that_agent_alone_and_a_no_is_not_asked_again(claw, sites):
    claw.add_agent("other")
    claw.reply(sites[0].fetch())
    claw.run("requests", "approve", pending(claw)[0]["id"], "--scope", "always")

    assert "from now on" in told(claw)
    assert json.loads(claw.workspace.sandbox_file.read_text()) == {
        "projects": {str(claw.root / "main"): {"network": {"allowedDomains": [sites[0].place]}}}
    }
    assert claw.reply(f"/new {sites[0].fetch()}") == "hello 200"
    assert claw.reply(sites[0].fetch(), "other").endswith("403")

    claw.reply(sites[1].fetch())
    request_id = pending(claw)[0]["id"]
    assert "nothing to edit" in claw.run("requests", "approve", request_id, "--arg", "x", code=1).stderr
    claw.reply(f"/reject {request_id} not that one")
    assert "not that one" in told(claw)
    assert "has rejected it" in claw.reply(sites[1].fetch())
    assert [request["chatId"] for request in pending(claw)] == ["other"]
    assert not sites[1].seen


def test_an_answer_reaches_a_turn_that_is_still_running(claw, site):
    claw.send(f"until {site.fetch()} | grep hello; do sleep 0.1; done", wait=False)

    claw.approve(eventually(lambda: pending(claw))[0]["id"])

    claw.settle()
    assert claw.transcript(role="agent")[0]["content"] == "hello 200"
    assert len(claw.events("RequestOpened")) == 1


def test_a_policy_cannot_be_approved_for_always(claw):
    request_id = claw.ask("run-host -- --command true")

    assert "Leave out `always`" in claw.reply(f"/approve {request_id} always")
    assert claw.request(request_id)["status"] == "pending"
