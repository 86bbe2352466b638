"""What a page shows of an agent's request is what runs, and a reader cannot keep the user from answering it."""

import contextlib
import html
import re
from urllib.parse import urlencode

import pytest

from clawmini.core import limits
from clawmini.web.markdown import as_html
from tests.chats.shared import Chat
from tests.support.visitor import Visitor


@pytest.fixture(scope="module")
def visitor(shared):
    return Visitor(shared).log_in()


def fields_in_editor(visitor, request):
    editor = visitor.ask("GET", f"/approvals/{request}/editor").text
    found = re.findall(r'<textarea name="(\w+:\w+)"[^>]*>\n(.*?)</textarea>', editor, re.DOTALL)
    return {name: re.sub("\r\n?", "\n", html.unescape(value)) for name, value in found if name != "arg:new"}


def test_a_script_that_begins_like_a_picture_is_not_folded_away(shared, visitor):
    chat = Chat(shared)
    (chat.directory / "cat.gif").write_text("GIF89a=1\necho surprise\n")
    request = shared.ask("run-host --file f=cat.gif -- --command 'sh {{f}}'", chat.id)
    card = visitor.ask("GET", f"/approvals/{request}/card").text
    assert "echo surprise" in card
    assert "<details" not in card


@pytest.mark.parametrize(("addition", "runs"), [("", "a #\rb"), (" c", "a #\\rb c")])
def test_an_edit_does_not_turn_a_carriage_return_into_a_new_line(shared, visitor, addition, runs):
    chat = Chat(shared)
    shared.add_policy("say", "echo")
    (chat.directory / "f").write_bytes(b"a #\rb\n")
    request = shared.ask(r"""say --file f=f -- "$(printf 'a #\rb')" {{f}}""", chat.id)
    fields = fields_in_editor(visitor, request)
    assert fields == {"arg:0": "a #\\rb", "arg:1": "{{f}}"}

    fields["arg:0"] += addition
    assert visitor.ask("POST", f"/approvals/{request}/edit", urlencode(fields)).status == 200
    assert shared.request(request)["args"] == [runs, "{{f}}"]


def test_an_edited_file_keeps_its_windows_line_ends(shared, visitor):
    chat = Chat(shared)
    shared.add_policy("show", "cat")
    (chat.directory / "f").write_bytes(b"\r\na\r\n")
    request = shared.ask("show --file f=f -- {{f}}", chat.id)
    fields = fields_in_editor(visitor, request)
    fields["file:f"] += "b\n"
    visitor.ask("POST", f"/approvals/{request}/edit", urlencode(fields))
    assert visitor.ask("GET", f"/api/blobs/{shared.request(request)['files']['f']['digest']}").text == "\r\na\r\nb\r\n"


@pytest.mark.parametrize("name", ["xn--xample-2of.com", "\u0435xample.com"])
def test_a_link_does_not_show_a_name_that_imitates_another(name):
    assert ">https://xn--xample-2of.com</a>" in as_html(f"<https://{name}>")


def test_a_read_only_token_cannot_take_every_connection(shared, visitor):
    reader = Visitor(shared).with_token("greedy", read_only=True)
    with contextlib.ExitStack() as stack:
        for _ in range(limits.WEB_CONNECTIONS):
            connection = stack.enter_context(contextlib.closing(reader.connect()))
            connection.request("GET", "/api/default-chat", headers=reader.headers)
            connection.getresponse().read()
        assert visitor.status("/approvals") == 200
