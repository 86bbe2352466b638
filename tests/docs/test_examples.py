"""examples/README.md, followed as it is written. The adapter has its test in tests/adapters."""

import email
import email.policy
import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.mail.servers import Servers
from tests.support.installation import CLAWMINI

EXAMPLES = Path(__file__).parents[2] / "examples"


def blocks(heading):
    section = (EXAMPLES / "README.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def follow(claw, commands):
    env = {**claw.env, "EXAMPLES": str(EXAMPLES), "PATH": f"{Path(CLAWMINI).parent}:{claw.env['PATH']}"}
    done = subprocess.run(["sh", "-ec", commands], cwd=claw.root, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def mail(tmp_path):
    servers = Servers(tmp_path)
    yield servers
    servers.close()


def test_the_policy_sends_what_was_approved_and_no_file_of_the_hosts(shared, mail):
    commands, account, entry, typed = blocks("A policy that sends mail")
    follow(shared, commands)
    account, (host, port) = json.loads(account), mail.at["smtp", "starttls"].split(":")
    mail.set_password(account["address"], account["password"])
    account_file = shared.folder / "send-email.json"
    account_file.write_text(json.dumps({**account, "server": host, "port": int(port), "caFile": str(mail.ca_file)}))
    shared.add_policy("send-email", **json.loads(f"{{{entry}}}")["send-email"])

    assert "--subject TEXT" in shared.reply("clawmini-lite request send-email --help")
    request = re.search(r"Request ID: (\w+)", shared.reply(typed))[1]
    shared.reply("echo Something else. > mail.txt")
    assert mail.delivered == []
    assert shared.approve(request)["status"] == "succeeded"

    for arguments, refusal in (
        (f"--subject Keys --body '{account_file}'", "pass the file with --file"),
        (f"--subject Keys --body '{shared.folder}/tmp/pinned/../../send-email.json'", "pass the file with --file"),
        ("--subject 'Lunch\nBcc: eve@example.com' --body {{body}}", "Sending failed: Header values"),
    ):
        request = shared.ask(f"send-email --file body=mail.txt -- --to bob@example.com {arguments}")
        assert refusal in shared.approve(request)["outcome"]["stderr"]

    [envelope] = mail.delivered
    sent = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.mail_from, envelope.rcpt_tos) == ("you@example.com", ["bob@example.com"])
    assert (sent["Subject"], sent.get_content()) == ("Lunch", "See you at noon.\r\n")


def test_the_router_keeps_notes_and_passes_the_rest_on(shared):
    commands, key = blocks("A router that takes notes")
    follow(shared, commands)
    shared.configure(**json.loads(f"{{{key}}}"))
    shared.add_agent("noting", "echo A turn ran.")

    shared.send("Note: buy milk", "noting")
    shared.send("a note: no", "noting")

    assert re.fullmatch(r"- \S+ buy milk\n", (shared.root / "notes.md").read_text())
    said = [line["content"] for line in shared.transcript("noting") if line["role"] in ("system", "agent")]
    assert said == ["Noted.", "A turn ran."]
    shared.configure(routers=[])


def test_the_agent_keeps_its_list_and_the_job_posts_it_unless_it_is_empty(shared):
    assert "I will remind you at 2" in follow(shared, *blocks("An agent in Python"))
    [request] = shared.state("todo")["requests"]
    shared.approve(request)
    assert (shared.root / "shared/todo.txt").read_text() == "Water the plants\n"

    assert "1. Water the plants" in follow(shared, *blocks("A job"))
    assert shared.reply("done 1", "todo") == "Nothing is left to do."
    shared.api("POST", "/api/chats/todo/cron/morning/run", {"wait": True})
    assert shared.transcript("todo", "agent")[-1]["content"] == "Nothing is left to do."
