"""Coming back to a chat: what it shows at the start, and answers that are sent from a script."""

import re

from tests.terminal.test_screen import chat


def test_earlier_replies_are_markdown_and_a_held_message_is_not_called_work(shared):
    shared.keep_clear_of_midnight()
    shared.add_agent("thrifty", "echo 'That is **done**.'", budget={"turnsPerDay": 1})
    shared.reply("one", "thrifty")
    assert shared.send("two", "thrifty")["status"] == "held"
    with chat(shared, "-c", "thrifty") as terminal:
        assert re.search(r"● That is done\.[\s\S]*/help lists", terminal.text)
        terminal.expect("Waiting for the budget")
        assert "Working" not in terminal.text


def test_a_script_learns_how_its_answer_went(shared):
    shared.add_agent("asking")
    shared.add_policy("ending", "sh", "-c", 'echo "ending with $0"; exit $0')
    good, bad, unwanted = (shared.ask(f"ending -- {code}", "asking") for code in (0, 3, 1))

    def send(message, code):
        return shared.run("messages", "send", "-c", "asking", message, code=code)

    assert "ending with 0" in send(f"/approve {good}", 0).stdout
    assert "ending with 3" in send(f"/approve {bad}", 1).stdout
    assert "already approved" in send(f"/approve {good}", 1).stderr
    assert "already approved" in shared.run("chat", "-c", "asking", stdin=f"/reject {good}", code=1).stdout
    messages = ("/approve", "/reject NOSUCH", f"/edit {unwanted} ls", f"/reject {unwanted}", "/pending")
    assert [shared.send(message, "asking")["status"] for message in messages] == [*["refused"] * 3, *["answered"] * 2]
