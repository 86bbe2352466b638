"""Configured secrets enter neither the log nor the process logs."""

import pytest

from clawmini.sandbox.secrets import Secrets, StreamRedactor
from tests.chats.shared import SERVER_SECRET, Chat

OWN_SECRET = "s3cret-of-the-agent"


def test_no_way_into_the_log_carries_a_secret(shared):
    chat = Chat(shared, env={"SERVER_API_KEY": True, "OWN_TOKEN": OWN_SECRET})
    both = "$SERVER_API_KEY $OWN_TOKEN"
    assert chat.reply(f"echo {both}; echo ${{#OWN_TOKEN}}") == f"[secret] [secret]\n{len(OWN_SECRET)}"
    chat.reply(f'clawmini-lite reply "{both}"; clawmini-lite tool t "{both}"; yes {both} | head -n 50000')
    assert chat.reply(f"echo typed {SERVER_SECRET} {OWN_SECRET}") == "typed [secret] [secret]"
    assert Chat(shared).reply(f"echo {OWN_SECRET}") == "[secret]"
    shared.write(".clawmini/commands/leak.md", f"echo {OWN_SECRET}")
    assert chat.reply("/leak") == "[secret]"
    attached = shared.run("messages", "send", "-c", chat.id, "-f", shared.write("keys", OWN_SECRET), "a", code=1)
    assert "holds a configured secret" in attached.stderr
    shared.write("answer.json", {"reply": OWN_SECRET, "env": {"X": OWN_SECRET}})
    chat.use_routers("cat answer.json", "echo $SERVER_API_KEY >&2; cat keys >&2; exit 1")
    chat.reply("true")

    stored = [path for folder in (shared.workspace.state, shared.workspace.logs) for path in folder.rglob("*")]
    assert [path for path in stored if path.is_file() and b"typed [secret]" in path.read_bytes()]
    assert not [path for path in stored if path.is_file() and b"s3cret-of" in path.read_bytes()]


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "apikey", "PGPASSWORD", "DB_PASS", "MYSQL_PWD", "GH_TOKEN_2"])
def test_a_name_makes_a_secret(name):
    assert Secrets().including({name: "0123456789"}).redact("a 0123456789") == "a [secret]"


def test_other_variables_are_left_alone_but_for_a_password_in_a_url():
    plain = dict.fromkeys(("PWD", "OLDPWD", "KEYBOARD", "TOKEN_FILE", "COMPASS"), "0123456789")
    assert Secrets().including({**plain, "URL": "redis://:long-password@example.com"}).values == ["long-password"]


def test_a_secret_is_found_wherever_the_output_is_split():
    secrets = Secrets(["é" * 9, "0123456789"])
    data = f"a{'é' * 9}b0123456789c".encode()
    for at in range(len(data)):
        redactor = StreamRedactor(secrets)
        assert redactor.feed(data[:at]) + redactor.feed(data[at:]) + redactor.finish() == b"a[secret]b[secret]c"
