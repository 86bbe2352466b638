"""`clawmini chat` on a pseudo-terminal."""

import stat

from tests.support.installation import CLAWMINI
from tests.support.processes import eventually
from tests.terminal.pseudo_terminal import CTRL_C, CTRL_D, ENTER, RIGHT, TAB, UP, Terminal

PROMOTE = "promote-file --file f=hello.txt -- {{f}}"
CARD = r"^┃ Request (\w{6}): "


def chat(claw, *options, columns=80, **env):
    terminal = Terminal([CLAWMINI, "chat", *options], claw.root, {**claw.env, **env}, columns)
    terminal.expect(r"/help lists commands[\s\S]*^>")
    terminal.draws_changes = True
    return terminal


def said(claw):
    return [line["content"] for line in claw.transcript(role="user")]


def test_the_first_screens_suggestions_lead_to_an_approved_action(stopped):
    with chat(stopped) as terminal:
        command, request = (row.strip() for row in terminal.text.splitlines() if row.startswith("  c"))
        assert "unconfined" not in terminal.text
        terminal.type(command, ENTER)
        terminal.expect("^● Hello from inside the sandbox")
        terminal.type(request, ENTER)
        request_id = terminal.expect(CARD)[1]
        terminal.expect("│ Hello from inside the sandbox")
        terminal.choose("Approve")
        terminal.expect(f"Request {request_id} succeeded")
        stopped.settle()
        terminal.type("echo the $((1+1))nd", ENTER)
        terminal.expect("the 2nd")
        assert terminal.text.count("Copied to") == 1
        terminal.type(CTRL_D)
        terminal.expect("The server goes on")
        assert terminal.process.wait() == 0
    assert (stopped.root / "shared/hello.txt").exists()

    assert stat.S_IMODE((stopped.workspace.state / "chat-history").stat().st_mode) == 0o600
    with chat(stopped) as terminal:
        assert "● the 2nd" in terminal.text
        terminal.type(UP, ENTER)
        terminal.expect("● the 2nd")


def test_neither_typing_nor_enter_answers_a_card(claw):
    with chat(claw) as terminal:
        terminal.type("echo hal")
        request_id = claw.ask(PROMOTE)
        terminal.expect("clear the line to answer")
        terminal.type(RIGHT, RIGHT, "f", ENTER, ENTER, "y", ENTER, "a", ENTER, TAB, ENTER, "echo $((6*7))", ENTER)
        terminal.expect("● half")
        terminal.expect("● 42")
        terminal.pick("Approve")
        terminal.type("x\x7f", ENTER, RIGHT, ENTER)
        terminal.expect(CARD)
        assert claw.request(request_id)["status"] == "pending"

        # A choice made for one card does not pass to the next, when the first is answered elsewhere.
        second = claw.ask(PROMOTE)
        terminal.expect(f"{second} is in line")
        terminal.pick("Approve")
        terminal.expect(r"\[Approve\]")
        claw.run("requests", "reject", request_id, "from afar")
        terminal.expect("rejected. Reason: from afar")
        assert terminal.expect(CARD)[1] == second
        terminal.type(ENTER, "echo $((7*7))", ENTER)
        terminal.expect("● 49")
        assert claw.request(second)["status"] == "pending"

        # Nor does the rest of a reason become a command.
        terminal.choose("Reject")
        terminal.type("do not ")
        terminal.expect("Reason:")
        claw.run("requests", "reject", second)
        terminal.expect("No reason was given")
        terminal.type("touch that", ENTER)
        terminal.expect(f"^! .*{second}")
        assert not any("touch" in message for message in said(claw))


def test_cards_from_before_are_viewed_put_off_rejected_and_edited(claw):
    claw.write("main/long.txt", "line\n" * 200 + "the very end\n")
    first, second = claw.ask("promote-file --file f=long.txt -- {{f}}"), claw.ask(PROMOTE)
    with chat(claw, columns=50, EDITOR="sed -i s/Hello/Goodbye/") as terminal:
        assert f"┃ Request {first}" in terminal.text
        assert "the very end" not in terminal.text
        terminal.choose("View")
        terminal.expect("│ the very end")
        terminal.choose("Later")
        assert terminal.expect(CARD)[1] == second

        terminal.choose("Edit")
        terminal.expect("File f: your version")
        assert claw.request(second)["status"] == "pending"
        terminal.choose("Approve")
        terminal.expect(f"{second} succeeded")
        assert (claw.root / "shared/hello.txt").read_text().startswith("Goodbye")

        terminal.type("/pending", ENTER)
        assert terminal.expect(CARD)[1] == first
        terminal.choose("Reject")
        terminal.type("too long", ENTER)
        terminal.expect(f"{first} rejected. Reason: too long")
        assert max(len(row) for row in terminal.text.split("\n") if row.startswith("┃")) <= 50


def test_completion_paste_typing_ahead_and_ctrl_c(unconfined):
    request_id = unconfined.ask(PROMOTE)
    with chat(unconfined) as terminal:
        assert "Warning: the agent main is unconfined" in terminal.text
        terminal.type("/rej")
        terminal.expect("Reject a request")
        terminal.type("ect ")
        terminal.expect(f"{request_id}.*promote-file")
        terminal.type(TAB, " no", ENTER)
        terminal.expect(f"{request_id} rejected. Reason: no")
        unconfined.settle()

        terminal.type("\x1b[200~echo one\recho two\r\x1b[201~", ENTER)
        terminal.expect("● one\n  two")

        terminal.type("touch begun; sleep 600", ENTER)
        eventually((unconfined.root / "main/begun").exists)
        terminal.type("echo queued", ENTER)
        terminal.expect("Working.*1 queued|1 queued")
        terminal.type("echo dra", CTRL_C)
        terminal.expect("The turn was stopped")
        terminal.type("ft", ENTER)
        terminal.expect("● draft")
        assert "Working" in terminal.text

    unconfined.add_agent("another")
    with chat(unconfined, "-c", "another") as terminal:
        terminal.type("echo never", CTRL_C, "echo kept", ENTER)
        terminal.expect("● kept")
        assert [line["content"] for line in unconfined.transcript("another", "user")] == ["echo kept"]


def test_it_goes_on_after_the_server_restarts(claw):
    with chat(claw) as terminal:
        terminal.type("echo before", ENTER)
        terminal.expect("● before")
        claw.kill_everything()
        terminal.expect("The server is not answering")
        terminal.type("echo meanwhile", ENTER)
        terminal.expect("message")
        claw.up()
        terminal.expect("● meanwhile")
        assert terminal.text.count("● before") == 1
        assert said(claw) == ["echo before", "echo meanwhile"]
