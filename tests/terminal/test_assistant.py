"""What the terminal chat shows of an assistant: live text, tools, domain cards and the sandbox's switch."""

import json

from clawmini_cli.terminal.drafts import Drafts
from tests.onboarding.machine import KEY, Site, with_fake_claude
from tests.support.processes import eventually
from tests.terminal.pseudo_terminal import ENTER, LEFT, RIGHT
from tests.terminal.test_screen import CARD, chat


def test_text_is_shown_as_it_comes_and_then_replaced(empty, tmp_path):
    claw = with_fake_claude(empty, tmp_path)
    claw.run("init", "--agent", "main", "--agent-template", "claude", "--key-stdin", stdin=KEY)
    with chat(claw) as terminal:
        assert "Your assistant" in terminal.text
        terminal.type("slowly", ENTER)
        terminal.expect("· Used Bash: ls -l")
        terminal.expect("○ ?so ?far")

        connection = claw.connect()
        connection.request("GET", "/api/chats/main/live")
        event = next(row for row in connection.getresponse() if row.startswith(b"data: "))
        connection.close()
        piece = json.loads(event[6:])
        assert (piece["turnId"], piece["text"][:6]) == (claw.state()["running"][0], "so far")

        claw.write("main/finish", "")
        end = terminal.expect("● I am a fake").end()
        terminal.expect("^>")
        assert "far" not in terminal.text[end:]


def test_a_draft_never_outlives_its_turn_or_shows_the_word_for_no_reply():
    drafts = Drafts()
    drafts.add("1", "NO_RE")
    drafts.add("2", "Hello")
    assert (drafts.latest(["1"]), drafts.latest(["1", "2"])) == ("", "Hello")
    drafts.finish("2")
    drafts.add("2", "late")
    assert drafts.latest(["2"]) == ""


def test_domain_cards_and_the_sandboxs_switch(claw):
    with Site() as first, Site() as second, chat(claw) as terminal:
        for site, keys in ((first, LEFT * 3), (second, LEFT * 3 + RIGHT)):
            assert claw.reply(site.fetch) == "status 403"
            request_id = terminal.expect(CARD)[1]
            terminal.expect("This session +Always +Reject +Later")
            seen = len(terminal.text)
            eventually(lambda seen=seen: terminal.type(RIGHT) or "[Later]" in terminal.text[seen:])
            assert "[This session]" not in terminal.text[seen:]
            terminal.type(keys, ENTER)
            terminal.expect(f"✓ Request {request_id}")
            assert claw.reply(site.fetch) == "status 200"
        kept = eventually(lambda: claw.workspace.sandbox_file.exists() and claw.workspace.sandbox_file.read_text())
        assert (first.destination in kept, second.destination in kept) == (False, True)

        terminal.type("/sandbox off", ENTER)
        terminal.expect("The sandbox is off for this session: ")
        terminal.type("echo $((6*7))", ENTER)
        terminal.expect(r"● 42[\s\S]*The sandbox is off for this session: ")
        assert claw.state()["sandboxIsOff"]
        assert "sandbox is off" in claw.run("chat").stderr
        claw.send("/new")
        assert not claw.state()["sandboxIsOff"]
