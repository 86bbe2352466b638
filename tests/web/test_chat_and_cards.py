"""The chat's and the cards' routes, as their scripts call them."""

import contextlib
import json
import re
from urllib.parse import urlencode

import pytest

from clawmini.core import limits
from tests.chats.shared import Chat
from tests.network.conftest import Site
from tests.support.processes import eventually
from tests.support.visitor import Visitor


@pytest.fixture(scope="module")
def visitor(shared):
    return Visitor(shared).log_in()


def post(visitor, path, fields=()):
    return visitor.ask("POST", path, urlencode(fields))


def upload(visitor, name, content):
    return visitor.ask("POST", f"/uploads?{urlencode({'name': name})}", content).json["id"]


def test_an_upload_over_the_limit_is_refused_before_any_of_it_is_sent(visitor):
    with contextlib.closing(visitor.connect()) as connection:
        connection.putrequest("POST", "/uploads?name=film.mkv")
        for header in {**visitor.headers, "Content-Length": limits.ATTACHMENT_BYTES + 1}.items():
            connection.putheader(*header)
        connection.endheaders()
        response = connection.getresponse()
        assert response.status == 413
        assert "film.mkv is over the limit of 25 MiB" in json.load(response)["error"]


def test_a_second_try_at_a_message_with_a_file_sends_it_once(shared, visitor):
    chat = Chat(shared, "cat", confined=False)
    fields = {"message": "Look", "key": "one", "upload": upload(visitor, "../a b.html", "<script>")}
    assert [post(visitor, f"/chats/{chat.id}/messages", fields).status for _ in range(2)] == [200, 200]
    assert len(chat.lines("user")) == 1
    assert "attach it again" in post(visitor, f"/chats/{chat.id}/messages", {**fields, "key": "two"}).json["error"]
    assert not any((shared.workspace.staging / "web").iterdir())

    file = visitor.ask("GET", re.search(r'href="(/files/[^"]+)"', visitor.ask("GET", f"/chats/{chat.id}").text)[1])
    assert (file.text, file.headers["Content-Type"]) == ("<script>", "application/octet-stream")
    assert file.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a_b.html"


def test_a_long_reply_is_cut_until_it_is_asked_for(shared, visitor):
    chat = Chat(shared, confined=False)
    chat.reply("seq 10000")
    event = int(chat.lines("agent")[0]["id"].partition(".")[0])
    path = f"/chats/{chat.id}/items?after={event - 1}&before={event + 1}"
    cut, whole = (visitor.ask("GET", path + query).json["html"] for query in ("", "&whole"))
    assert ("more characters" in cut, "9999" in cut) == (True, False)
    assert ("more characters" in whole, "9999" in whole) == (False, True)


def test_a_name_that_is_taken_does_not_change_that_chat(shared, visitor):
    chat = Chat(shared)
    assert post(visitor, "/chats", {"name": chat.id, "agent": "main"}).json["field"] == "name"
    assert chat.state()["agent"] == chat.id


def test_a_stale_card_says_who_answered(shared, visitor):
    request = shared.ask("run-host -- --command true", Chat(shared).id)
    shared.api("POST", f"/api/requests/{request}/reject")
    late = post(visitor, f"/approvals/{request}/approve").json
    assert late["message"] == f"Request {request} was already rejected by you in the terminal. Nothing was changed."
    assert 'data-status="rejected"' in late["html"]


def test_an_edit_keeps_the_bytes_of_what_was_not_touched(shared, visitor):
    chat = Chat(shared)
    shared.add_policy("show", "cat")
    for name, data in {"mixed": b"a\r\nb\nc\r", "binary": b"\xff\0"}.items():
        (chat.directory / name).write_bytes(data)
    request = shared.ask("show --file a=mixed --file b=binary -- {{a}}", chat.id)
    before = shared.request(request)["files"]
    assert 'type="file" name="file:b"' in visitor.ask("GET", f"/approvals/{request}/editor").text

    fields = {
        "arg:0": "{{a}}",
        "arg:new-1": "{{b}}",
        "file:a": "a\r\nb\r\nc\r\n",
        "upload:b": upload(visitor, "b", "new"),
    }
    assert post(visitor, f"/approvals/{request}/edit", fields).status == 200
    after = shared.request(request)
    assert (after["args"], after["files"]["a"], after["files"]["b"]["size"]) == (["{{a}}", "{{b}}"], before["a"], 3)
    assert after["answeredBy"]["door"] == "web"


def test_a_refused_edit_names_its_field_and_leaves_the_request_open(shared, visitor):
    chat = Chat(shared)
    chat.reply("clawmini-lite propose sandbox add network.allowedDomains docs.example.com")
    [request] = chat.state()["requests"]
    refusal = post(visitor, f"/approvals/{request}/edit", {"arg:0": "add network.nonsense 1"})
    assert refusal.json["field"] == "arg:0"
    assert shared.request(request)["status"] == "pending"


def test_a_long_file_is_whole_on_its_own_page_and_stays_text(shared, visitor):
    chat = Chat(shared)
    (chat.directory / "long").write_text("Runs:      <button>\n" + "filler\n" * 5000 + "the last line\u202e")
    request = shared.ask("promote-file --file f=long -- {{f}}", chat.id)
    short, whole = (visitor.ask("GET", f"/approvals/{request}{part}").text for part in ("/card", ""))
    assert "more characters not shown" in short
    assert "the last line\\u202e" in whole
    assert (whole.count("<dt>Runs</dt>"), whole.count("Runs:      &lt;button&gt;")) == (1, 1)


def test_a_card_offers_the_scopes_of_its_kind(shared, visitor):
    chat = Chat(shared)
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(Site())
        stack.callback(site.shutdown)
        chat.reply(site.fetch())
        [request] = eventually(lambda: chat.state()["requests"])
        card = visitor.ask("GET", f"/approvals/{request}/card").text
        assert re.findall(r'name="scope" value="(\w+)"', card) == ["session", "always"]
        assert "data-edit" not in card

        post(visitor, f"/approvals/{request}/approve", {"scope": "always"})
        assert site.place in (shared.folder / "sandbox.json").read_text()
