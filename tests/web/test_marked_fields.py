"""A refusal marks the field that is at fault, and a success says what is true."""

from tests.chats.shared import Chat
from tests.web.test_pages import Browser


def test_a_bad_name_for_a_repository_is_not_blamed_on_its_path(shared):
    assert Browser(shared).log_in().mistake("/connections/add-repository", path=shared.root, name="a b") == "name"


def test_a_job_needs_more_than_spaces_for_a_message(shared):
    job = {"name": "blank", "chat": "main", "kind": "every", "when": "4h", "message": " \n"}
    assert Browser(shared).log_in().mistake("/automation/add-job", **job) == "message"


def test_a_new_agent_is_not_said_to_have_a_chat_that_is_anothers(shared):
    name = Chat(shared).id + "-taken"
    shared.api("POST", "/api/chats", {"id": name, "agent": "main"}, 201)
    added = Browser(shared).log_in().post("/agents/add", name=name, template="claude")
    assert f"The chat {name} is as it was" in added["message"]


def test_advice_names_a_command_only_where_one_is_typed(shared):
    browser = Browser(shared).log_in()
    assert "clawmini" not in browser.post("/agents/add", 400, name="main", template="shell")["error"]
    assert "clawmini audit log" not in browser.page("/audit/receipt", 404, id="nothing")
    assert "`clawmini agents update`" in shared.run("agents", "add", "main", code=1).stderr
