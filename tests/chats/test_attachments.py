"""Files on their way to an agent, and back."""

import os

from clawmini.core import limits
from tests.chats.shared import Chat


def attach(chat, message, *paths, code=0):
    flags = [word for path in paths for word in ("-f", path)]
    return chat.claw.run("messages", "send", "-c", chat.id, *flags, message, code=code)


def test_files_land_in_the_agents_directory_and_are_listed_in_the_message(shared, tmp_path):
    chat = Chat(shared, "cat", files="./inbox")
    note, odd = tmp_path / "note.txt", tmp_path / os.fsdecode(b"a b\n\xff.txt")
    note.write_bytes(b"\0\xff")
    odd.write_text("odd")
    listing = "Attached files:\n- inbox/cli/note.txt\n- inbox/cli/note-1.txt\n"
    assert attach(chat, "look", note, note).stdout == f"look\n\n{listing}"
    assert attach(chat, "", odd).stdout == "Attached files:\n- inbox/cli/a_b__.txt\n"
    assert (chat.directory / "inbox/cli/note-1.txt").read_bytes() == note.read_bytes()
    assert chat.said("user")[0] == f"look\n\n{listing}".strip()
    assert not list(shared.workspace.staging.glob("cli-*"))


def test_what_is_no_plain_file_of_a_fit_size_is_refused(shared, tmp_path):
    chat = Chat(shared)
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "big").open("wb") as big:
        big.truncate(limits.ATTACHMENT_BYTES + 1)
    (chat.directory / "link").symlink_to(shared.workspace.settings_file)
    causes = {"missing": "No such file", "pipe": "not a regular file", "big": "larger than the limit"}
    for path, cause in {**causes, chat.directory / "link": "symbolic link"}.items():
        assert cause in attach(chat, "a", tmp_path / path, code=1).stderr
    for path in (".clawmini/settings.json", ".clawmini/tmp/../settings.json"):
        assert "cannot be attached from there" in chat.refusal(400, "a", files=[path])
    assert "does not exist" in chat.refusal(404, "a", files=[".clawmini/tmp/missing"])
    assert "takes no files" in chat.refusal(400, "/stop", files=[".clawmini/tmp/missing"])
    assert chat.lines() == []


def test_a_link_in_place_of_the_attachments_folder_is_not_followed(shared, tmp_path):
    chat = Chat(shared)
    chat.reply(f"ln -s {tmp_path} attachments")
    assert "symbolic link" in attach(chat, "a", shared.write("note.txt", "text"), code=1).stderr
    assert not list(tmp_path.iterdir())


def test_an_agent_replies_with_a_file_from_its_own_directory_only(shared):
    chat = Chat(shared)
    making = "mkdir sub; echo text > out.txt; ln -s out.txt link; cd sub"
    shown = attach(chat, f"{making}; clawmini-lite reply here --file out.txt >/dev/null").stdout
    assert shown == f"here\nFile: {chat.id}/out.txt\n"
    for path, cause in {"link": "symbolic link", "../main/hello.txt": "outside", "missing": "not exist"}.items():
        assert cause in chat.send(f"clawmini-lite reply no --file {path}")["reply"]
    assert [line["files"] for line in chat.lines() if "files" in line] == [[f"{chat.id}/out.txt"]]
