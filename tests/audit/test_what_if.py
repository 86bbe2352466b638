import json

import pytest

from clawmini.agents.drivers import DRIVERS
from clawmini.core import events as e
from clawmini.core.content import HttpRequest
from clawmini.core.errors import SettingsError
from clawmini.service.approvals import filing
from clawmini.service.auditing.inquiry import what_if
from tests.audit.past import AGENT, quietly
from tests.chats.shared import Chat
from tests.network.conftest import site, sites  # noqa: F401

API = "api.example.com:443"
PROVIDER = DRIVERS["claude"].providers[0].hosts[0]
GET_DOCS = {"methods": ["GET"], "pathPrefixes": ["/docs"]}
AS_ME = {"headers": {"X-Team": "mine"}}


def sandbox(*domains, rules=None, destination=API):
    policies = [] if rules is None else [{"destination": destination, "allow": rules}]
    return {"network": {"allowedDomains": list(domains)}, "sandbox": {"requestPolicies": policies}}


async def tried(past, limit=1000, since=None, **files):
    drafts = {name: what_if.Draft(f"{name}.json", json.dumps(data)) for name, data in files.items()}
    return await (await what_if.prepare(past.runtime, what_if.Question(**drafts, limit=limit, since=since))).run(
        quietly
    )


def outcomes(differences):
    return [(found.request or found.subject, found.before, found.after) for found in differences]


async def connect(past, turn, then, destination, rule, asked=None):
    stored = {"domains": then["network"]["allowedDomains"], **then["sandbox"]}
    allowed = rule not in ("not_listed", "no_matching_rule", "local_address", "own_listener")
    event = e.ConnectionDecided(turn, destination, allowed, rule, filing.store_rules(past.runtime, {"network": stored}))
    return await past.emit(event, content=asked and HttpRequest(*asked.split()), actor=AGENT)


def test_real_requests_and_connections_are_decided_again_and_a_rejected_one_stands_out(live, site):  # noqa: F811
    chat = Chat(live)
    rejected = live.ask("greet -- everyone", chat.id)
    chat.reply(f"/reject {rejected}")
    chat.reply(f"clawmini-lite request free; clawmini-lite request show --help; {site.fetch()}")
    chat.reply(f"/reject {live.events('RequestOpened', chat.id)[-1]['event']['request']}")
    chat.settle()
    before = live.events(chat=chat.id)
    policies = "# A draft\r\npolicies:\r\n  greet: {command: echo, args: [hello], autoApprove: true}\r\n"
    live.write("draft.yaml", f"{policies}  free: {{command: echo, args: [-n]}}\r\n".encode("utf-8-sig"))
    live.write("open.json", sandbox(site.place))
    asking = ("audit", "what-if", "-c", chat.id, "--check")

    printed = live.run(*asking, "--policies", "draft.yaml", code=2).stdout
    network = live.json(*asking, "--sandbox", "open.json", code=2)
    same = live.run(*asking, "--policies", ".clawmini/policies.json", "--sandbox", live.write("empty.json", {})).stdout

    alarm, others, _ = printed.split("\n\n")
    assert alarm.startswith("!! YOU REJECTED THIS")
    assert f"request {rejected}: greet everyone" in alarm
    assert "Then it ran unasked. Now you would be asked. The policy now runs echo -n (host)." in others
    assert "show --help\n      Then it ran unasked. Now there would be no such policy." in others
    assert [(found["subject"], found["after"]) for found in network["rejectedButUnasked"]] == [(site.place, "unasked")]
    assert [(found["kind"], found["after"]) for found in network["different"]] == [("connection", "allowed")]
    assert same == "Decided 4 requests and 1 connection again. Nothing would go differently.\n"
    assert (live.events(chat=chat.id), site.seen) == (before, [])


@pytest.mark.parametrize(
    ("then", "destination", "rule", "asked", "now", "expected"),
    [
        (sandbox(API), API, API, None, sandbox(), "refused"),
        (sandbox(API), API, API, None, sandbox("*.example.com"), None),
        (sandbox(), API, "not_listed", None, sandbox("*.example.com"), "allowed"),
        (sandbox(), "127.0.0.1:6379", "own_listener", None, sandbox("127.0.0.1:6379"), None),
        (sandbox(), "[secret]:443", "not_listed", None, sandbox(), "held a secret"),
        (sandbox(PROVIDER), PROVIDER, PROVIDER, None, sandbox(), "allowed by the model in use"),
        (sandbox(API), API, "local_address", None, sandbox(API), None),
        (sandbox(API), API, "local_address", None, sandbox(API, "10.0.0.1:443"), "the address that the name led to"),
        (sandbox(API, "10.0.0.1:443"), API, API, None, sandbox(API), "the address that the name led to"),
        (sandbox(API), API, API, None, sandbox(API, rules=[GET_DOCS]), "needs the method and the path"),
        (sandbox(API), API, API, None, sandbox(API, rules=[]), "refused"),
        (sandbox(API, rules=[GET_DOCS]), API, API, None, sandbox(API, rules=[AS_ME]), None),
        (sandbox(API, rules=[{}]), API, "allow[0]", "GET /docs/a", sandbox(API, rules=[GET_DOCS]), None),
        (sandbox(API, rules=[{}]), API, "allow[0]", "PUT /docs/a", sandbox(API, rules=[GET_DOCS]), "refused"),
        (sandbox(API, rules=[{}]), API, "allow[0]", "GET /a", sandbox(API, rules=[AS_ME]), "the request's headers"),
        (sandbox(API, rules=[{}]), API, "allow[0]", "GET /[secret]", sandbox(API, rules=[GET_DOCS]), "needs the path"),
        (sandbox(API, rules=[AS_ME]), API, "allow[0]", "GET /a", sandbox(API, rules=[GET_DOCS, AS_ME]), None),
        (sandbox(API, rules=[AS_ME]), API, "no_matching_rule", "GET /a", sandbox(API, rules=[GET_DOCS, AS_ME]), None),
        (sandbox(API, rules=[GET_DOCS]), API, "no_matching_rule", "PUT /a", sandbox(API, rules=[{}]), "allowed"),
        (sandbox(API, rules=[GET_DOCS]), API, "no_matching_rule", "PUT /a", sandbox(API), "allowed"),
        (sandbox(API, rules=[GET_DOCS]), API, "no_matching_rule", "GET /docs", sandbox(API, rules=[{}]), None),
    ],
)
async def test_a_connection_is_decided_again_or_the_missing_fact_is_named(
    past, then, destination, rule, asked, now, expected
):
    await connect(past, await past.begin(), then, destination, rule, asked)

    findings = await tried(past, sandbox=now)

    assert findings.judged == {"connection": 1}
    assert [found.after for found in findings.different] == ([expected] if expected in ("allowed", "refused") else [])
    lacking = [expected in found.note for found in findings.unknown]
    assert lacking == ([] if expected in (None, "allowed", "refused") else [True])


async def test_the_grants_of_that_moment_count_and_like_connections_are_listed_once(past):
    turn = await past.begin()
    await past.ask(turn, "DOMAIN", destinations=(API,))
    await past.approve("DOMAIN")
    granted = await connect(past, turn, sandbox(API), API, API)
    await past.emit(e.GrantsRevoked("main", "default", (API,)))
    revoked = await connect(past, turn, sandbox(API), API, API)
    await connect(past, turn, sandbox(API), API, API)

    for since in (None, f"main/{granted}"):
        [found] = (await tried(past, sandbox=sandbox(), since=since)).different
        assert (found.event, found.after, found.count) == (f"chat:main/{revoked}", "refused", 2)


async def test_the_rules_about_help_and_callbacks_are_the_live_ones(past):
    turn = await past.begin()
    await past.ask(turn, "HELPED", rule="allowHelp")
    await past.end(turn)
    await past.emit(e.TurnQueued(90, "main", "default", "request", (), 5), e.TurnStarted(90, "worker", "main", "none"))
    await past.ask(90, "CHAINS", has_callback=True)
    await past.ask(90, "SINGLE")
    policies = {"policies": {"greet": {"command": "echo", "autoApprove": True}}}

    findings, few = await tried(past, policies=policies), await tried(past, policies=policies, limit=1)

    expected = [("HELPED", "unasked", "refused"), ("CHAINS", "ask", "refused"), ("SINGLE", "ask", "unasked")]
    assert outcomes(findings.different) == expected
    assert (outcomes(few.different), few.not_listed) == (expected[:1], 2)


async def test_an_agent_that_is_gone_is_named_as_a_missing_fact(past):
    await past.ask(await past.begin(), "AAAAAA")
    past.claw.workspace.agent_file("main").unlink()

    [found] = (await tried(past, policies={})).unknown

    assert "the agent main is gone" in found.note


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"policies": {"policies": {"a": {"comand": "x"}}}}, r"policies.json, line 1, at policies.a.comand.*'command'"),
        ({"policies": {"policies": {"a": {"command": "./main/x", "autoApprove": True}}}}, "an agent can write"),
        ({"sandbox": sandbox("https://example.com")}, r"sandbox.json, line 1.* is not a domain"),
        ({"sandbox": []}, "must hold one object"),
    ],
)
async def test_a_file_that_the_server_would_refuse_is_refused(past, files, error):
    with pytest.raises(SettingsError, match=error):
        await tried(past, **files)
