"""/commit, with real Git in the real sandbox."""

import re
import shlex
import subprocess

import pytest

from clawmini.core import commit_message, limits
from tests.chats.shared import Chat

ANSWER = """Here it is:\n```\nfeat(a): add "it"\n\nIt's $(why).\n```"""
MODEL = f'cat > .git/prompt; echo "$MODEL" > .git/model; echo {shlex.quote(ANSWER)}'


def git(directory, *words):
    return subprocess.run(["git", *words], cwd=directory, check=True, capture_output=True, text=True).stdout


def repository(claw, command=MODEL, folder=".", **keys):
    chat = Chat(claw, command, **keys)
    git(chat.directory, "init", "-q", folder)
    (chat.directory / folder / "a.txt").write_text("$(touch ran)\n\rtouch ran\n")
    return chat


def offer(chat, command="/commit"):
    return re.search(r"Request (\w+) has the commit", chat.reply(command))[1]


def test_the_models_message_is_offered_and_nothing_is_committed_until_the_yes(shared):
    chat = repository(shared)
    git(chat.directory, "config", "user.name", "Ada")
    git(chat.directory, "config", "user.email", "ada@example.com")
    (chat.directory / "attachments").mkdir()
    (chat.directory / "attachments" / "passport.png").write_text("private")
    shared.write(chat.directory / "tmp/screenshot-0a1b2c3d.png", "private")
    (chat.directory / "src").mkdir()
    request = offer(chat, "/commit src")
    card = shared.request(request)["card"]
    assert "screenshot" not in card
    assert "Author:    Ada <ada@example.com>" in card
    assert "a.txt | 2" in card
    assert "to make a commit: git commit -m 'feat(a)" in shared.events("RequestOpened", chat.id)[0]["summary"]
    assert "+$(touch ran)" in (chat.directory / ".git/prompt").read_text()
    assert not git(chat.directory, "rev-list", "--all")

    assert shared.approve(request)["status"] == "succeeded"
    assert git(chat.directory, "log", "--format=%an|%B").strip() == 'Ada|feat(a): add "it"\n\nIt\'s $(why).'
    assert git(chat.directory, "ls-files") == "a.txt\n"

    (chat.directory / ".git/prompt").unlink()
    assert chat.reply("/commit") == "There is nothing to commit."
    assert not (chat.directory / ".git/prompt").exists()
    assert len(shared.events("TurnStarted", chat.id)) == 2


def test_an_edited_command_runs_in_the_sandbox_as_the_hooks_do_even_with_the_sandbox_off(shared):
    chat = repository(shared, folder="my project")
    project, outside = chat.directory / "my project", shared.root / f"{chat.id}-escaped"
    (chat.directory / ".git").mkdir()
    git(project, "config", "core.fsmonitor", f'touch "{outside}" #')
    (project / ".git/hooks/pre-commit").write_text(f'#!/bin/sh\ntouch hooked "{outside}"\nexit 0\n')
    (project / ".git/hooks/pre-commit").chmod(0o755)
    chat.reply("/sandbox off")
    request = offer(chat, "/commit my project")
    chat.reply(f"/edit {request} git commit -m 'fix: my words'")
    chat.settle()
    assert git(project, "log", "--format=%an %s") == f"{chat.id} fix: my words\n"
    assert (project / "hooked").exists()
    assert not outside.exists()


def test_changes_that_were_staged_after_the_card_are_not_committed(shared):
    chat = repository(shared)
    request = offer(chat)
    (chat.directory / "unseen.txt").write_text("unseen")
    git(chat.directory, "add", "unseen.txt")
    assert "Other changes are staged" in shared.approve(request)["outcome"]["stderr"]
    assert not git(chat.directory, "rev-list", "--all")


def test_what_a_hook_stages_is_committed_only_once_a_card_has_shown_it(shared):
    chat = repository(shared)
    (chat.directory / "src").mkdir()
    git(chat.directory, "config", "core.hooksPath", "my hooks")
    hooks = {"pre-commit": "echo tidy > unseen.txt; git add unseen.txt", "commit-msg": 'echo "By: $0" >> "$1"'}
    for name, script in hooks.items():
        shared.write(chat.directory / "my hooks" / name, f"#!/bin/sh\n{script}\n")
        (chat.directory / "my hooks" / name).chmod(0o755)

    refused = shared.approve(offer(chat, "/commit src"))
    assert refused["status"] == "failed"
    assert "hook changed what is staged:\n unseen.txt" in refused["outcome"]["stderr"]
    assert not git(chat.directory, "rev-list", "--all")

    request = offer(chat, "/commit src")
    assert "unseen.txt" in shared.request(request)["card"]
    assert shared.approve(request)["status"] == "succeeded"
    assert "By: my hooks/commit-msg" in git(chat.directory, "log")
    assert not list(chat.directory.glob(".git/clawmini-*"))


def test_a_new_card_cancels_the_one_that_waits_for_the_same_folder(shared):
    chat = repository(shared, folder="one")
    git(chat.directory, "init", "-q", "two")
    (chat.directory / "two" / "b.txt").touch()
    cards = [offer(chat, f"/commit {folder}") for folder in ("one", "two", "./one/")]
    assert [shared.request(card)["status"] for card in cards] == ["cancelled", "pending", "pending"]
    cancelled, opened = (shared.events(kind, chat.id)[-1] for kind in ("RequestCancelled", "RequestOpened"))
    assert (cancelled["seq"] + 1, cancelled["time"]) == (opened["seq"], opened["time"])


def with_a_commit(claw):
    chat = repository(claw)
    git(chat.directory, "config", "user.name", "Ada")
    git(chat.directory, "config", "user.email", "ada@example.com")
    git(chat.directory, "add", "a.txt")
    git(chat.directory, "commit", "-m", "Begin")
    return chat


@pytest.mark.parametrize("move", [("reset", "--soft", "HEAD~"), ("checkout", "-b", "other")])
def test_the_same_files_are_not_committed_on_another_parent_or_branch(shared, move):
    chat = with_a_commit(shared)
    (chat.directory / "a.txt").write_text("unseen")
    git(chat.directory, "commit", "-am", "Go on")
    (chat.directory / "b.txt").touch()
    request = offer(chat)
    git(chat.directory, *move)
    assert "another commit or branch" in shared.approve(request)["outcome"]["stderr"]
    assert "feat" not in git(chat.directory, "log", "--all")


def test_a_conflict_is_staged_only_once_its_markers_are_gone(shared):
    chat = with_a_commit(shared)
    for side in ("theirs", "ours"):
        git(chat.directory, "checkout", "-b", side, *(["HEAD~"] if side == "ours" else []))
        (chat.directory / "a.txt").write_text(f"{side}\n")
        git(chat.directory, "commit", "-am", side)
    subprocess.run(["git", "merge", "theirs"], cwd=chat.directory, check=False, capture_output=True)
    assert "Resolve the conflicts in these files first:\na.txt" in chat.send("/commit")["error"]
    assert git(chat.directory, "ls-files", "--unmerged")

    (chat.directory / "a.txt").write_text("both\n")
    assert shared.approve(offer(chat))["status"] == "succeeded"
    assert git(chat.directory, "log", "--merges", "--format=%s") == 'feat(a): add "it"\n'


def test_a_commit_leaves_an_awaited_capture_to_the_conversation(shared):
    chat = repository(shared)
    chat.reply("/capture-request")
    offer(chat)
    assert "request to the model will be saved" in chat.reply("/capture-request status")


def test_a_shell_agent_runs_nothing_of_the_diff_and_a_stand_in_is_offered(shared):
    chat = repository(shared, None)
    assert "gave no Conventional Commit message" in chat.reply("/commit")
    assert not (chat.directory / "ran").exists()


def test_a_huge_or_binary_file_crowds_out_no_other_and_the_model_can_be_picked(shared):
    chat = repository(shared, env={"MODEL": "large"}, modelShorthands={"s": "small"})
    (chat.directory / "0.lock").write_text("line\n" * 1_000_000 + "x" * 1_000_000)
    (chat.directory / "1.png").write_bytes(bytes(range(256)) * 1000)
    chat.reply("/commit model s")
    offer(chat)
    prompt = (chat.directory / ".git/prompt").read_text()
    assert all(part in prompt for part in ("rest of this file is left out", "Binary files", "+$(touch ran)"))
    assert len(prompt) < 2 * limits.COMMIT_DIFF_CHARACTERS
    assert (chat.directory / ".git/model").read_text() == "small\n"
    chat.reply("/commit model default")
    offer(chat)
    assert (chat.directory / ".git/model").read_text() == "large\n"


def test_a_waiting_commit_is_never_handed_to_the_agent_as_a_message(shared):
    chat = repository(shared, None)
    chat.queue("touch started; until [ -e gate ]; do sleep 0.02; done; clawmini-lite fetch-pending > fetched")
    chat.until_file()
    chat.queue("/commit")
    chat.release()
    chat.settle()
    assert "<message>" not in (chat.directory / "fetched").read_text()
    assert len(chat.lines("policy")) == 1


def test_each_refusal_says_what_to_do(shared):
    chat = Chat(shared, confined=False)
    git(chat.directory.parent, "init", "-q")  # The user's own repository, around the agent's directory.
    assert "is no Git repository. Name one with /commit FOLDER" in chat.send("/commit")["error"]
    assert "nowhere is no Git repository" in chat.send("/commit nowhere")["error"]
    assert "no folder inside" in chat.reply("/commit a/../..")
    assert not git(chat.directory.parent, "ls-files")
    asking = repository(shared)
    asking.reply("/ask on")
    assert "/ask off" in asking.reply("/commit")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("`fix: mend it`", "fix: mend it"),
        ("fix(a)!: drop `b`\r\n\r\nWhy.", "fix(a)!: drop `b`\n\nWhy."),
        ("Note: I cannot.", None),
        ("# fix: an echo of the prompt", None),
    ],
)
def test_the_message_is_found_in_an_answer(answer, message):
    assert commit_message.taken_from(answer) == message
