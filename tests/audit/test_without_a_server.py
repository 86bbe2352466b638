import json

from clawmini.store.presence import Presence
from clawmini.store.private_redis import PrivateRedis


def test_an_audit_starts_no_server_so_waiting_work_goes_on_waiting(empty):
    claw = empty.init("none")
    claw.serve("api")
    claw.send("not yet", wait=False)
    claw.down()

    assert claw.json("audit", "verify")["ok"]
    shown = claw.run("audit", "log", "--json").stdout

    assert [json.loads(line)["type"] for line in shown.splitlines()][-2:] == ["MessageReceived", "TurnQueued"]
    assert not Presence(claw.workspace).alive()
    assert not PrivateRedis(claw.workspace).is_running
