"""What the user has edited out of a request never runs."""

from tests.terminal.pseudo_terminal import CTRL_D, ENTER
from tests.terminal.test_screen import CARD, PROMOTE, chat

EDITOR = "sed -i -e s/Goodbye/Farewell/ -e s/Hello/Goodbye/ -e s/first.txt/second.txt/"


def test_an_edit_is_viewed_put_off_edited_again_and_approved_by_command(claw):
    request_id = claw.ask(f"{PROMOTE} first.txt")
    with chat(claw, columns=250, EDITOR=EDITOR) as terminal:
        terminal.choose("Edit")
        terminal.expect("File f: your version")
        terminal.choose("View")
        viewed = terminal.expect("as you edited it[^┗]*┗")[0]
        assert [word in viewed for word in ("second.txt", "Goodbye", "first.txt", "Hello")] == [
            True,
            True,
            False,
            False,
        ]

        terminal.choose("Later")
        terminal.expect("left for later")
        terminal.type("/pending", ENTER)
        assert "│ Goodbye" in terminal.expect("as you edited it[^┗]*┗")[0]
        terminal.choose("Edit")
        terminal.expect("File f: your version")
        terminal.choose("Later")
        terminal.expect("left for later")
        terminal.type(f"/approve {request_id.lower()}", ENTER)
        terminal.expect(f"{request_id} succeeded")
        assert [path.name for path in (claw.root / "shared").iterdir()] == ["second.txt"]
        assert (claw.root / "shared/second.txt").read_text().startswith("Farewell")
        terminal.type("/quit", ENTER)
        terminal.expect("The server goes on")
        assert "not kept" not in terminal.text


def test_an_own_command_approves_the_edit_and_leaving_tells_of_one_that_is_dropped(claw):
    claw.write(".clawmini/commands/yes.md", "/approve")
    first, second = claw.ask(PROMOTE), claw.ask(PROMOTE)
    with chat(claw, EDITOR=EDITOR) as terminal:
        terminal.choose("Edit")
        terminal.expect("File f: your version")
        terminal.type(f"/yes {first}", ENTER)
        assert terminal.expect(CARD)[1] == second
        claw.settle()
        assert (claw.root / "shared/hello.txt").read_text().startswith("Goodbye")
        terminal.choose("Edit")
        terminal.expect("File f: your version")
        terminal.type("echo 'rm *a* b `c`'", ENTER)
        terminal.expect(r"● rm \*a\* b `c`")
        terminal.type(CTRL_D)
        terminal.expect(f"Only this window has your edit of request {second}")
        terminal.type("/exit", ENTER)
        terminal.expect(f"Your edit of request {second} is not kept")
        assert terminal.process.wait() == 0
    assert claw.request(second)["status"] == "pending"
