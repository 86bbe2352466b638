"""A request from its card to its outcome."""

import hashlib
import os
import re
import shlex

from tests.requests.bench import Desk, gate
from tests.support.processes import eventually


def test_the_card_shows_exactly_what_will_run(desk):
    content = "\x1b[2Jone\u202e\rtwo\nCommand:   harmless\n".encode() + b"\xff"
    desk.write("a b.txt", content)
    policy = desk.policy("printf", "%s\\n", description="Prints")
    request_id = desk.ask(f"{policy} -f 'f=a b.txt' -- 'two words' {{{{f}}}} 'x\u202ey\x1b\nz' '\u200b'")
    card, request = desk.cards()[0]["content"], desk.claw.request(request_id)
    assert re.fullmatch(r"[2-9A-HJKMNP-TV-Z]{6}", request_id)
    assert card.replace("\n", "").isprintable()
    pinned = request["command"][3]
    (command,) = re.findall(r"^Command: +(.*)", card, re.MULTILINE)
    assert command == rf"printf '%s\n' 'two words' '{pinned}' $'x\u202ey\x1b\nz' $'\u200b'"
    assert f"{len(content)} bytes, SHA-256 {hashlib.sha256(content).hexdigest()}" in card
    assert all(part in card for part in (policy, "Prints", str(desk.directory), "not pinned", r"\x1b[2Jone\u202e\rtwo"))
    assert desk.outcome(request_id)["stdout"] == f"two words\n{pinned}\nx\u202ey\x1b\nz\n\u200b\n"
    assert "\x1b" not in desk.claw.run("requests", "show", request_id).stdout


def test_previews_are_cut_and_show_has_the_whole(desk):
    for name in "abcde":
        desk.write(name, "é" * 600 + f"end of {name}")
    request_id = desk.ask(f"{desk.policy('true')} --file a=a b=b c=c -f d=d --file=e=e --")
    card = desk.cards()[0]["content"]
    assert [len(run) for run in re.findall("│ (é+)", card)] == [500] * 4
    assert card.count(f"clawmini requests show {request_id}") == card.count("608 more characters") + 4 == 5
    shown = desk.claw.run("requests", "show", request_id.lower()).stdout
    assert all("é" * 600 + f"end of {name}" in shown for name in "abcde")


def test_bad_files_and_directories_are_refused_before_any_card(desk):
    policy = desk.policy("true")
    desk.write("real/deep/file", "x")
    desk.write("most", b"x" * (5 << 20))
    desk.write("large", b"x" * ((5 << 20) + 1))
    os.mkfifo(desk.directory / "fifo")
    (desk.directory / "link").symlink_to("real/deep/file")
    (desk.directory / "folder").symlink_to("real")
    cases = {
        "f=../main/hello.txt": "outside",
        f"'f={desk.claw.workspace.settings_file}'": "outside",
        "f=real/../../x": "outside",
        "f=link": "symbolic link",
        "f=folder/deep/file": "symbolic link",
        "f=fifo": "not a regular file",
        "f=real": "not a regular file",
        "f=large": "5 MiB",
        "f=absent": "does not exist",
        "nameless": "name of its own",
        "f=most f=most": "name of its own",
        "'a b=most'": "cannot name a file",
        " ".join(f"f{number}=most" for number in range(21)): "20 files",
    }
    for pairs, complaint in cases.items():
        assert complaint in desk.refused(f"clawmini-lite request {policy} --file {pairs}")
    assert "directory that it is made from" in desk.refused(f"cd /tmp; clawmini-lite request {policy}")
    assert "promote-file" in desk.refused("clawmini-lite request promote-fil")

    request_id = desk.ask(f"{policy} -f f=most", before="cd real/deep")
    desk.sh("mv real moved; ln -s moved real")
    assert "It was not run" in desk.outcome(request_id)["error"]


def test_answers_act_at_once_while_the_agent_is_busy(desk):
    policy, runs = desk.counter()
    yes, no = desk.ask(f"{policy} yes"), desk.ask(f"{policy} no")
    desk.start(f"touch busy; {gate('go')}; echo finished")
    eventually((desk.directory / "busy").exists)
    listed = desk.notice("/pending")
    assert listed.index(no) < listed.index(yes)
    assert all(yes in desk.notice(command) for command in ("/approve", "/reject"))
    desk.notice(f"/approve {yes.lower()}")
    desk.notice(f"/reject {no} not today\nnor this line")
    eventually(lambda: desk.status(yes) == "succeeded")
    assert "already rejected" in desk.notice(f"/approve {no}")
    desk.write("go", "")
    assert desk.said()[2] == "finished"
    assert desk.told(no) == [f"Request {no} rejected. Reason: not today"]
    assert (runs(), len(desk.said())) == (["yes"], 5)


def test_only_the_users_words_approve(desk):
    policy, runs = desk.counter()
    request_id = desk.ask(f"{policy} x")
    words = f"/approve {request_id}"
    desk.sh(f"echo {words}")
    desk.sh(f"clawmini-lite reply '{words}'; clawmini-lite tool '{words}' '{words}'")
    desk.sh(f"clawmini-lite request {desk.policy('echo', words, autoApprove=True)}")
    desk.run(desk.policy("echo", words))
    desk.run(f"{desk.policy('true')} --then 'echo {words}'")
    said = desk.python(
        "import clawmini_lite as lite\n"
        f"try: lite.Client()._call('requests/{request_id}/approve', {{}})\n"
        "except lite.Error as error: print(error)"
    )
    assert "Not Found" in said
    assert desk.said().count(words) == 4
    assert (desk.status(request_id), runs()) == ("pending", [])


def test_a_callback_runs_in_the_sandbox_in_place_of_a_message(desk):
    callback = 'echo "$CLAW_REQUEST_STATUS ${CLAW_REQUEST_EXIT_CODE-none} $(ls -A .. | wc -l) $(head -1)"'
    then = f"--then {shlex.quote(callback)}"
    policy = desk.policy("false")
    approved, rejected = desk.ask(f"{policy} {then}"), desk.ask(f"{policy} {then}")
    assert "CLAW_REQUEST_STATUS" in desk.cards()[0]["content"]
    desk.outcome(approved)
    desk.claw.run("requests", "reject", rejected, "no", "thanks")
    assert desk.said()[2:] == [
        f"failed 1 1 Request {approved} approved.",
        f"rejected none 1 Request {rejected} rejected. Reason: no thanks",
    ]
    assert "needs no approval" in desk.sh(f"clawmini-lite request {desk.policy('true', autoApprove=True)} {then}")
    assert desk.said()[-1].startswith("succeeded 0 1")
    assert "--wait" in desk.refused(f"clawmini-lite request {policy} {then} --wait")


def test_wait_blocks_for_the_outcome_and_needs_no_further_turn(desk):
    policy = desk.policy("sh", "-c", "echo out; exit 4")
    desk.start(f'clawmini-lite request {policy} --wait; echo "code $?"')
    desk.outcome(desk.next_card())
    assert desk.said() == ["out\ncode 4"]
    desk.start(f'clawmini-lite request {policy} --wait; echo "code $?"')
    rejected = desk.next_card(1)
    desk.notice(f"/reject {rejected}")
    assert desk.said()[1:] == [f"Request {rejected} rejected. Reason: No reason was given.\ncode 1"]

    desk.start(f"clawmini-lite request {policy} --wait")
    abandoned = desk.next_card(2)
    desk.notice("/stop")
    desk.claw.settle(desk.name)
    desk.outcome(abandoned)
    assert len(desk.told(abandoned)) == 1


def test_a_chat_has_100_open_requests_and_withdrawing_makes_room(desk):
    policy = desk.policy("true")
    last = desk.python(
        f"import clawmini_lite as l; print([l.Client().request('{policy}') for _ in range(100)][-1]['id'])"
    )
    assert "100 open requests" in desk.refused(f"clawmini-lite request {policy}")
    assert "withdrawn" in desk.sh(f"clawmini-lite requests cancel {last.lower()}")
    assert "was cancelled" in desk.notice(f"/approve {last}")
    assert "was cancelled" in desk.refused(f"clawmini-lite requests cancel {last}")
    newest = desk.ask(policy)
    listed = desk.claw.json("requests", "list", "-c", desk.name)
    assert (len(listed), listed[0]["id"]) == (100, newest)
    assert f"{last} (cancelled" in desk.claw.run("requests", "list", "--all", "-c", desk.name).stdout


def test_long_output_is_saved_for_the_agent_but_never_through_a_link(desk):
    policy = desk.policy("sh", "-c", "head -c $0 /dev/zero | tr '\\0' x")
    assert "x" * 4000 in desk.told(desk.run(f"{policy} 4000")["id"])[0]
    for size in (4001, 100_000):
        request_id = desk.run(f"{policy} {size}")["id"]
        assert f"{size:,} bytes long. It is in ./tmp/stdout-{request_id}.txt" in desk.told(request_id)[0]
        assert (desk.directory / f"tmp/stdout-{request_id}.txt").read_text() == "x" * size

    outside = desk.claw.root / "outside"
    outside.mkdir()
    desk.sh(f"rm -r tmp; ln -s '{outside}' tmp")
    assert "was not saved" in desk.told(desk.run(f"{policy} 5000")["id"])[0]
    assert not any(outside.iterdir())


def test_edits_by_flag_are_pinned_logged_run_and_told(desk):
    claw = desk.claw
    desk.write("note", "theirs")
    mine = claw.write("mine", b"y" * (5 << 20))
    request_id = desk.ask(f"{desk.policy('wc')} -f f=note -- -l {{{{f}}}}")
    for words, complaint in (
        (["-f", f"g={mine}"], "no file 'g'"),
        (["-f", "f=absent"], "absent"),
        (["-f", "f="], "NAME=PATH"),
        (["--arg", "x" * 125_000], "too long"),
    ):
        refusal = claw.run("requests", "approve", request_id, *words, code=None)
        assert (refusal.returncode != 0, complaint in refusal.stderr) == (True, True)
    done = claw.run("requests", "approve", request_id, "--arg=-c", "--arg={{f}}", "-f", f"f={mine}", "--wait")
    assert str(5 << 20) in done.stdout
    digest = hashlib.sha256(mine.read_bytes()).hexdigest()
    assert all(part in desk.told(request_id)[0] for part in ("edited", "-c {{f}}", digest))
    assert digest in str(claw.events("RequestEdited", desk.name))


def test_edits_by_editor(desk):
    def approve(request_id, editor, code=0):
        return desk.claw.run("requests", "approve", request_id, "--edit", "--wait", env={"EDITOR": editor}, code=code)

    desk.write("note", "draft text\n")
    desk.write("binary", b"draft\0")
    policy = desk.policy("sh", "-c", 'echo "$0"; cat "$1"')
    request_id, untouched = (desk.ask(f"{policy} -f f=note b=binary -- draft {{{{f}}}}") for _ in "12")
    for editor, complaint in (("false", "EDITOR"), (": >", "Cancelled"), ("echo [1] >", "strings"), ("rm", "no file")):
        assert complaint in approve(request_id, editor, code=1).stderr
    done = approve(request_id, "sed -i s/draft/final/")
    assert "final\nfinal text" in done.stdout
    assert "not text" in done.stderr
    assert "not pending" in approve(request_id, "true", code=1).stderr
    assert "edited" not in approve(untouched, "true").stdout


def test_an_edit_keeps_the_script_that_was_shown(desk):
    desk.write("job", "echo ONE")
    request_id = desk.ask(f"{desk.policy('sh')} job")
    desk.write("job", "echo TWO")
    assert desk.outcome(request_id, args=["-e", "job"])["stdout"] == "ONE\n"


def test_the_copies_of_an_action_that_was_cut_off_go_with_the_next_action(claw):
    desk = Desk(claw)
    desk.write("note", "x")
    request_id = desk.ask(f"{desk.policy('sh', '-c', 'touch started; sleep 1000')} -f f=note")
    claw.approve(request_id, wait=False)
    eventually((desk.directory / "started").exists)
    claw.kill_everything()
    copies = claw.workspace.staging / "pinned" / request_id
    assert copies.exists()
    claw.up()
    assert "Outcome unknown" in desk.told(request_id)[0]
    desk.run(desk.policy("true"))
    eventually(lambda: not copies.exists())
