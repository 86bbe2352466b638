"""The job that clawmini is for, from end to end, through the real commands."""

import re

from tests.support.processes import eventually


def test_a_message_leads_to_an_approved_action_that_the_log_proves(stopped):
    stopped.cold = True
    send = "echo 'the report' > report.txt; clawmini-lite request promote-file --file f=report.txt -- {{f}}"
    asked = stopped.run("messages", "send", send)
    request_id = re.search(r"Request ID: (\w{6})", asked.stdout)[1]
    assert "│ the report" in asked.stderr
    assert not (stopped.root / "shared").exists()

    stopped.run("messages", "send", f"/approve {request_id.lower()}")

    eventually(lambda: any("Exit Code: 0" in line["content"] for line in stopped.transcript(role="agent")))
    assert [path.read_text() for path in (stopped.root / "shared").iterdir()] == ["the report\n"]
    story = [(e["type"], e["actor"]["kind"]) for e in stopped.events() if e["event"].get("request") == request_id]
    assert story == [
        ("RequestOpened", "agent"),
        ("RequestApproved", "user"),
        ("ActionStarted", "system"),
        ("ActionEnded", "system"),
    ]
    assert "intact" in stopped.run("audit", "verify").stdout
