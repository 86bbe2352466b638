"""Who waits for whom, and the commands that cut a queue short."""

from clawmini.core import limits
from tests.chats.shared import WAIT_AT_GATE, Chat
from tests.support.processes import eventually


def test_one_session_takes_its_messages_in_order_and_another_goes_on_beside_it(shared):
    chat = Chat(shared)
    chat.hold()
    queued = [chat.queue(f"echo {number} >> order")["turnId"] for number in range(5)]
    assert chat.reply("/new echo beside") == "beside"
    assert Chat(shared).reply("echo elsewhere") == "elsewhere"
    assert chat.state()["queued"] == queued
    chat.release()
    chat.settle()
    assert (chat.directory / "order").read_text().split() == list("01234")


def test_two_chats_never_work_in_one_directory_at_once(shared):
    chat = Chat(shared)
    chat.queue(f"{WAIT_AT_GATE}; echo first >> order")
    chat.until_file()
    waiting = shared.send("echo second >> order", "sharing", wait=False, agent=chat.id)
    assert Chat(shared).reply("echo later") == "later"
    assert shared.state("sharing")["queued"] == [waiting["turnId"]]
    chat.release()
    shared.settle("sharing")
    assert (chat.directory / "order").read_text().split() == ["first", "second"]


def test_stop_ends_every_session_of_its_chat_and_nothing_of_another(shared):
    chat, other = Chat(shared), Chat(shared)
    chat.hold()
    other.hold()
    chat.queue("touch ran")
    chat.queue("/new touch second; sleep 600")
    chat.until_file("second")
    assert chat.reply("/stop and this is ignored") == "Stopping 2 turns. Dropped 1 waiting message."
    assert chat.state()["running"] == chat.state()["queued"] == []
    assert chat.reply("ls") == "second\nstarted"
    assert other.state()["running"]
    other.release()


def test_interrupt_runs_one_message_that_combines_them_all(shared):
    chat = Chat(shared, 'if [ "$CLAW_CLI_MESSAGE" = one ]; then touch started; sleep 600; fi; cat')
    assert chat.reply("/interrupt alone") == "alone"
    assert chat.reply("/interrupt") == "There is nothing to go on with."
    chat.queue("one")
    chat.until_file()
    chat.queue("two")
    blocks = [f"<message>\n{text}\n</message>" for text in ("one", "two", "three")]
    assert chat.reply("/interrupt three") == "\n\n".join(blocks)


def test_the_shell_agent_runs_only_the_text_of_an_interrupt(shared):
    chat = Chat(shared)
    chat.hold()
    assert chat.reply("/interrupt echo one\necho two") == "one\ntwo"


def test_a_full_queue_refuses_messages_but_not_commands(shared):
    chat = Chat(shared)
    chat.hold()
    for _ in range(limits.QUEUED_TURNS):
        chat.queue("true")
    assert "queue is full" in chat.refusal(429, "one too many")
    note = shared.write("note.txt", "text")
    assert "queue is full" in shared.run("messages", "send", "-c", chat.id, "-f", note, "more", code=1).stderr
    assert not list(chat.directory.glob("attachments/*/*"))
    assert "one too many" not in chat.said("user")
    assert "Dropped 100 waiting messages" in chat.reply("/stop")


def test_a_waiting_sender_is_told_when_its_message_is_dropped(shared):
    chat = Chat(shared)
    chat.hold()
    connection = shared.connect()
    connection.request("POST", f"/api/chats/{chat.id}/messages", '{"message": "true", "wait": true}')
    eventually(lambda: chat.state()["queued"])
    chat.reply("/stop")
    assert b"dropped from the queue" in connection.getresponse().read()
    connection.close()
