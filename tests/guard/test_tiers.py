"""What an agent can only propose, what it has been granted, and what it has done."""

import hashlib
import json
import re
import shlex

import pytest

from tests.requests.bench import Desk
from tests.support.processes import eventually


@pytest.fixture
def desk(shared):
    return Desk(shared)


def propose(desk, words):
    said = desk.sh(f"clawmini-lite propose {words}; :")
    assert "Request ID" in said, said
    return re.search(r"Request ID: (\w+)", said)[1]


def actions(desk, options=""):
    return json.loads(desk.sh(f"clawmini-lite actions --json {options}"))


def test_policy_not_enforced_an_agent_neither_edits_the_policy_nor_approves_its_request(desk):
    claw, (policy, runs) = desk.claw, desk.counter()
    file, request_id = claw.workspace.policies_file, desk.ask(f"{policy} x")
    before = file.read_bytes()

    assert "failed" in desk.sh(f"echo '{{}}' > {shlex.quote(str(file))} || echo failed")
    assert "Not Found" in desk.python(
        "from clawmini_lite import Client, Error\n"
        f"try: Client()._call('requests/{request_id}/approve', {{}})\n"
        "except Error as error: print(error)"
    )
    assert "absent" in desk.sh(f"test -e {shlex.quote(str(claw.workspace.api_socket))} || echo absent")
    desk.sh(f"clawmini-lite reply '/approve {request_id}'")
    propose(desk, f"policies set policies.{policy}.description harmless")
    assert (file.read_bytes(), desk.status(request_id), runs()) == (before, "pending", [])

    def last_change():
        changes = [
            it["event"] for it in claw.events("SettingsChanged") if it["event"]["file"].endswith("policies.json")
        ]
        return changes[-1] if changes[-1]["after"] == hashlib.sha256(file.read_bytes()).hexdigest() else None

    eventually(last_change)
    desk.counter()
    assert eventually(last_change)["before"] == hashlib.sha256(before).hexdigest()


def test_a_proposal_shows_the_difference_and_keeps_the_rest_of_the_file(desk):
    file = desk.claw.write(".clawmini/sandbox.json", '// mine\n{"network": {"allowedDomains": ["a.example.com"]}}\n')
    request_id = propose(desk, "sandbox add network.allowedDomains b.example.com -r 'For the docs'")

    card = desk.cards()[-1]["content"]
    assert "asks to change .clawmini/sandbox.json" in card
    assert re.findall(r"│ ([-+]) +(.*)", card) == [("+", '"b.example.com"')]
    assert "b.example.com" not in file.read_text()
    assert "allowedDomains b.example.com" in desk.notice("/pending")
    assert "Leave out `session`" in desk.notice(f"/approve {request_id} session")

    edit = ["add network.allowedDomains c.example.com"]
    wrong = {"args": ["add network.allowedDomians x"]}
    assert "allowedDomains" in desk.claw.api("POST", f"/api/requests/{request_id}/approve", wrong, status=422)["error"]
    assert desk.outcome(request_id, args=edit)["status"] == "succeeded"
    assert re.findall(r"mine|\w(?=\.example)", file.read_text()) == ["mine", "a", "c"]
    assert "The user edited it first" in desk.told(request_id)[0]
    receipt = desk.claw.json("audit", "explain", request_id)["request"]
    assert ("b.example" in receipt["card"], "c.example" in receipt["editedCard"]) == (True, True)

    assert "c.example.com" in desk.notice("/grants")
    assert "for every agent" in desk.notice("/grants revoke c.example.com")
    file.unlink()


def test_a_proposal_is_not_applied_to_a_file_that_has_changed(desk):
    first, second = propose(desk, "agent set timeout 5m"), propose(desk, "agent set timeout 9m")
    desk.outcome(first)

    assert "has changed since" in desk.outcome(second)["error"]
    assert json.loads(desk.claw.workspace.agent_file(desk.name).read_text())["timeout"] == "5m"


def test_a_wrong_proposal_gets_no_card(desk):
    for words, cause in {
        "sandbx set a b": "sandbox",
        "sandbox add network.allowedDomians example.com": "allowedDomains",
        "settings set enviroments {}": "environments",
        "agent set extends shell": "change nothing",
        "agent add extends x": "not a list",
        "agent set env '{\"A\": 1'": "not valid JSON",
        "agent frobnicate": "not a change",
        "erase 99999": "no event",
    }.items():
        assert cause in desk.refused(f"clawmini-lite propose {words}")


def test_a_proposal_gives_away_nothing_private_of_the_file(shared):
    private = "plainly-named-but-private"
    desk = Desk(shared, subagentEnv={"DSN": private})
    request_id = propose(desk, "agent set subagentEnv.OTHER shown")

    assert '"DSN": "[hidden]"' in shared.request(request_id)["card"]
    assert '"OTHER": "shown"' in shared.request(request_id)["card"]
    assert desk.outcome(request_id)["status"] == "succeeded"
    assert private in shared.workspace.agent_file(desk.name).read_text()
    assert private not in json.dumps([shared.events(chat=desk.name), actions(desk)])


def test_an_erasure_waits_for_the_user(desk):
    desk.sh(": my-password-123")
    line = desk.claw.transcript(desk.name, "user")[0]
    request_id = propose(desk, f"erase {line['id']}")

    assert "my-password" not in desk.claw.request(request_id)["card"]
    assert "my-password" in json.dumps(desk.claw.transcript(desk.name, "user"))
    assert desk.outcome(request_id)["status"] == "succeeded"
    assert "my-password" not in json.dumps(desk.claw.transcript(desk.name, "user"))


def test_grants_lists_and_revokes(desk):
    assert desk.notice("/grants") == "Nothing has been granted."
    desk.claw.configure(readGrants={desk.name: ["mail", "calendar"]})
    desk.notice("/sandbox allow example.com")
    desk.notice("/sandbox off")

    def names():
        return re.findall(r"^- (\S+):", desk.notice("/grants"), re.MULTILINE)

    assert names() == ["sandbox-off", "read:mail", "read:calendar", "example.com"]
    assert "Nothing is granted by" in desk.notice("/grants revoke mial")
    assert desk.notice("/grants revoke all") == "Revoked sandbox-off."
    assert desk.notice("/grants revoke mail") == "Revoked mail."
    assert desk.notice("/grants revoke example.com") == "Revoked example.com."
    assert names() == ["read:calendar"]


def test_the_trail_is_the_agents_own_and_has_no_secret(desk):
    other = Desk(desk.claw)
    other.sh("clawmini-lite tool theirs {}")
    desk.claw.send("clawmini-lite tool also-theirs {}", desk.name, agent=other.name)
    desk.claw.send(":", desk.name, agent=desk.name)
    desk.sh("""clawmini-lite tool login '{"user": "ada", "password": "hunter2hunter2"}'; clawmini-lite history""")
    request_id = desk.ask(desk.counter()[0])
    desk.notice(f"/reject {request_id}")
    desk.said()

    (tool,) = actions(desk, "--kind tool --since 1h")["actions"]
    assert tool["detail"] == 'login {"user":"ada","password":"[secret]"}'
    assert actions(desk, "--kind request")["actions"][0]["summary"].endswith("(rejected)")
    assert "GET /api/agent/history" in desk.sh("clawmini-lite actions --kind api")
    assert actions(desk, "--kind tool --since now") == {"actions": [], "hasMore": False, "before": None}
    first = actions(desk, "--limit 2")
    rest = actions(desk, f"--before {first['before']}")
    assert (len(first["actions"]), first["hasMore"], rest["hasMore"]) == (2, True, False)
    assert int(rest["actions"][0]["id"]) < int(first["actions"][-1]["id"])
    for options, cause in (("--limit 201", "200"), ("--kind x", "request"), ("--since soon", "not a time")):
        assert cause in desk.refused(f"clawmini-lite actions {options}")
