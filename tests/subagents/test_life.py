"""Subagents of a shell agent, in the real sandbox."""

import json

from tests.chats.shared import WAIT_AT_GATE
from tests.subagents.shared import LITE, Family, spawning
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually
from tests.terminal.pseudo_terminal import Terminal


def test_its_result_comes_as_a_message_and_its_lines_stay_apart(shared):
    chat = Family(shared, env={"WHO": "parent"}, subagentEnv={"WHO": "child"})
    prompt = 'clawmini-lite reply "half way" >/dev/null; echo "$WHO $CLAW_SUBAGENT_ID $CLAW_MESSAGE_SOURCE"'

    receipt = chat.send(spawning(prompt, "kid"))

    assert receipt["reply"].splitlines()[0].endswith("ID: kid")
    told = "<notification>Subagent kid completed.</notification>\n\n"
    told += "<subagent_output>\nchild kid subagent\n</subagent_output>"
    assert chat.notifications() == [told]
    assert [line["content"] for line in chat.lines() if line.get("event") == "subagent_update"] == [told]
    assert not any("subagentId" in line or line["content"] == "half way" for line in chat.lines())
    lines = chat.tail()
    assert [line["role"] for line in lines] == ["user", "agent", "command", "agent", "subagent_status"]
    assert {(line["subagentId"], line["turnId"]) for line in lines} == {("kid", receipt["turnId"])}
    assert (lines[0]["content"], lines[-1]["status"]) == (prompt, "completed")
    assert "half way" not in [
        it["content"] for it in json.loads(chat.reply("clawmini-lite history --json"))["messages"]
    ]
    assert chat.reply(f"{LITE} tail kid -n 2") == "[AGENT] child kid subagent\n[LOG] Subagent kid completed."
    (record,) = chat.own()
    assert (record["id"], record["agentId"], record["status"]) == ("kid", chat.id, "completed")
    assert record["sessionId"] == lines[0]["sessionId"] != chat.state()["sessionId"]


def test_a_waiter_takes_the_result_and_send_goes_on_in_the_same_session(shared):
    chat = Family(shared, extends="debug")

    first = chat.result("true")
    again = chat.reply(f'{LITE} send kid -p \'echo "</subagent_""output>"\'')

    assert "[DEBUG] true:" in first
    assert "<subagent_output>\n[DEBUG " in again
    assert "&lt;/subagent_output>\n```\n</subagent_output>" in again
    chat.settle()
    assert len(chat.said()) == 2


def test_a_failure_is_reported_as_one_and_is_not_what_retry_runs(shared):
    chat = Family(shared)

    waited = chat.result("echo partly; exit 3")
    chat.spawn("exit 4", "other")

    assert waited.startswith("partly\n") or "\npartly\n" in waited
    assert "subagent kid failed" in waited
    assert waited.endswith("exit 1")
    (told,) = chat.notifications()
    assert told.startswith(
        "<notification>Subagent other failed.</notification>\n\n"
        "<subagent_error>\nThe turn failed: the agent's command exited with code 4"
    )
    assert [record["status"] for record in chat.own()] == ["failed", "failed"]
    assert chat.reply("/retry") == "There is no failed turn to run again."


def test_a_child_blocks_on_its_own_child_and_each_controls_only_its_own(shared):
    chat = Family(shared)
    grandchild = f"{spawning('true', 'third')}; {LITE} stop kid; clawmini-lite history; true"

    said = chat.result(spawning(grandchild, "grandchild"))
    refusals = chat.reply(f"{LITE} wait grandchild; {spawning('true', 'kid')}; {spawning(' ', 'x')}; {LITE} nap; true")

    for expected in ("<subagent_output>", "two levels deep", "You have no subagent 'kid'", "cannot read the chat"):
        assert expected in said
    for expected in ("no subagent 'grandchild'", "'kid' already", "prompt is empty", "Usage:"):
        assert expected in refusals
    assert chat.subagent("grandchild")["parentId"] == "kid"
    assert [record["id"] for record in chat.own()] == ["kid"]
    assert chat.reply(f"{LITE} delete kid") == "Subagent kid is deleted."
    assert shared.api("GET", f"/api/subagents?chat={chat.id}") == []


def test_interrupt_leaves_it_and_stop_ends_it_without_waking_the_parent(shared):
    chat = Family(shared)
    chat.spawn(spawning(WAIT_AT_GATE, "grandchild"))
    chat.until_file()

    assert chat.reply("/interrupt echo next") == "next"
    assert [it["phase"] for it in chat.state()["subagents"]] == ["waiting for its subagents", "working"]
    assert chat.reply("/stop") == "Stopping 2 subagents."

    assert chat.state()["running"] == []
    assert [chat.subagent(name)["status"] for name in ("kid", "grandchild")] == ["failed", "failed"]
    assert chat.notifications() == []


def test_the_user_watches_opens_and_stops_one_and_its_parent_is_told(shared):
    chat = Family(shared)
    chat.spawn(f"clawmini-lite tool Read notes.txt; {WAIT_AT_GATE}", "watched")
    chat.until_file()

    listed, opened = chat.reply("/subagents"), chat.reply("/subagents wat")
    assert f"- watched ({chat.id}): using Read · " in listed
    assert "1 tool call" in listed
    assert "Last steps:\n  Read notes.txt" in opened
    assert f"In {chat.id}: clawmini-lite tool Read" in shared.run("subagents", "list").stdout
    assert "There is no subagent 'nobody'" in chat.reply("/subagents stop nobody")

    assert shared.run("subagents", "stop", "watch").stdout == "Stopped the subagent watched.\n"

    (told,) = chat.notifications()
    assert told.startswith(
        "<notification>Subagent watched failed.</notification>\n\n<subagent_error>\nThe user stopped it."
    )
    assert "Failure:\n  │ The user stopped it." in shared.run("subagents", "show", "watched").stdout
    assert "[TOOL] Read\n" in shared.run("subagents", "tail", "watched", "--follow").stdout
    assert chat.reply("/subagents stop watched") == "The subagent watched is not running."


def test_its_request_is_marked_as_its_own_and_the_outcome_goes_back_to_it(shared):
    shared.add_policy("greet", "echo", "hello")
    chat = Family(shared)
    turn = chat.send(spawning("clawmini-lite request greet", "kid"))["turnId"]
    card = chat.card()
    chat.settle()

    assert f"the subagent kid of the agent {chat.id} asks to run greet" in card["content"]
    assert (card["turnId"], "subagentId" in card) == (turn, False)
    assert chat.subagent()["phase"] == "waiting for your answer"
    assert "another agent" in chat.reply(f"clawmini-lite requests cancel {card['requestId']}; true")

    assert shared.approve(card["requestId"])["subagentId"] == "kid"

    assert "<stdout>\nhello\n</stdout>" in chat.notifications()[1]
    assert chat.subagent()["turns"] == 2
    assert not any(said.startswith("Request") for said in chat.said())


def test_another_agent_needs_the_setting_and_two_chats_that_wait_for_each_other_go_on(shared):
    one, other = Family(shared), Family(shared)
    assert f'"maySpawn": {{"{one.id}": ["{other.id}"]}}' in one.result("pwd", "--agent", other.id)
    shared.configure(maySpawn={one.id: [other.id], other.id: [one.id]})

    for chat, named in ((one, other), (other, one)):
        chat.queue(f"{WAIT_AT_GATE}; {spawning('pwd', 'kid', '--agent', named.id)}; {LITE} wait kid")
        chat.until_file()
    one.release()
    other.release()

    for chat, named in ((one, other), (other, one)):
        chat.settle()
        assert chat.subagent()["output"] == str(named.directory)
    assert any("that chat is waiting for yours" in said for said in one.said() + other.said())
    shared.configure(maySpawn={})
    assert "may not use the agent" in one.reply(f"{LITE} send kid -p pwd; true")


def test_after_kill_9_a_scout_runs_again_and_a_turn_that_could_write_is_reported_and_can_go_on(claw):
    claw.configure(researchProfiles=True)
    chat = Family(claw)
    scout = "until [ -e gate ]; do sleep 0.02; done; echo found"
    chat.reply(f"{spawning(scout, 'scout', '--profile')}; {spawning(f'echo >>runs; {WAIT_AT_GATE}', 'writer')}")
    chat.until_file()
    eventually(lambda: [it["phase"] for it in chat.state()["subagents"]] == ["working", "working"])

    claw.kill_everything()
    chat.release()
    claw.up()

    scouted, written = sorted(chat.notifications())
    assert "scout completed.</notification>\n\n<subagent_output>\nfound\n" in scouted
    assert "writer failed." in written
    assert chat.reply(f"{LITE} send writer -p 'wc -l <runs'").endswith("<subagent_output>\n1\n</subagent_output>")


def test_the_terminal_shows_it_at_work_and_its_end_but_none_of_its_lines(shared):
    chat = Family(shared)
    (chat.directory / "task").write_text(f"clawmini-lite tool Grep x; {WAIT_AT_GATE}; clawmini-lite reply aside")
    chat.spawn("sh task >/dev/null")
    chat.until_file()

    with Terminal([CLAWMINI, "chat", "--chat", chat.id], shared.root, shared.env) as terminal:
        terminal.expect(rf"↳ kid \({chat.id}\): using Grep · \d+ s · 1 tool call")
        chat.release()
        terminal.expect("^· Subagent kid completed.")
        assert "aside" not in terminal.text
        assert "Used Grep" not in terminal.text
