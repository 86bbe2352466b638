"""Research profiles: their files, and what holds a subagent that has one."""

import codecs

import pytest

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError
from tests.subagents.shared import LITE, Family, spawning
from tests.support.mock_model import MockModel

LIBRARIAN = (
    "---\nname: librarian\ndescription: Finds café notes\ntools: Read, Bash, glob\nmodel: small\n---\nBe brief.\n"
)


@pytest.fixture
def enabled(shared):
    shared.configure(researchProfiles=True)
    return shared


@pytest.fixture
def model():
    """A server of our own that the sandbox has no leave to reach."""
    with MockModel() as mock:
        yield mock


def test_they_are_off_until_enabled_and_refused_where_nothing_can_be_read_only(shared):
    shared.configure(researchProfiles=False)
    chat, unconfined = Family(shared), Family(shared, confined=False)

    assert "clawmini subagents profiles enable" in chat.result("true", "--profile scout")
    assert "- reviewer: " in shared.run("subagents", "profiles", "enable").stdout
    assert "Did you mean 'planner'?" in chat.result("true", "--profile planer")
    assert "clawmini environments enable bubblewrap" in unconfined.result("true", "--profile scout")
    assert chat.own() == unconfined.own() == []


def test_a_scout_and_its_child_can_read_and_do_nothing_else(enabled, tmp_path, model):
    enabled.add_policy("unasked", "true", autoApprove=True)
    enabled.write(".clawmini/sandbox.json", {"filesystem": {"allowWrite": [str(tmp_path)]}})
    chat = Family(enabled)
    (chat.directory / "notes").write_text("the answer\n")
    connecting = (
        "import urllib.request as r\ntry: r.urlopen('http://127.0.0.1:%d')\nexcept r.HTTPError as e: print(e.read())"
    )
    (chat.directory / "connect.py").write_text(connecting % model.server_port)
    tries = f"cat notes; touch new {tmp_path}/new ~/planted; clawmini-lite request unasked --then 'touch new'"
    tries += "; clawmini-lite jobs add later --every 1h -m 'touch new'; no_proxy= NO_PROXY= python3 connect.py"

    said = chat.result(f"{tries}; {spawning(tries, 'child')}", "--profile")
    later = chat.reply(f"{LITE} send kid -p 'touch new'; ls ~/planted; true")

    assert said.count("the answer") == 2
    assert said.count("Read-only file system") == 4
    assert said.count("no right to requests or jobs") == 4
    assert said.count("may not ask for more destinations") == 2
    assert "Read-only file system" in later
    assert "No such file" in later
    assert not (chat.directory / "new").exists()
    assert not (tmp_path / "new").exists()
    assert enabled.api("GET", f"/api/requests?status=all&chat={chat.id}") == []
    assert chat.subagent()["profile"] == "scout"
    assert chat.reply("touch new; ls new") == "new"


def test_a_domain_that_a_plain_subagent_asked_for_is_allowed_to_its_session_and_later_subagents(enabled, model):
    chat = Family(enabled)
    fetch = f"curl -s --noproxy '' -o /dev/null -w %{{http_code}} -d {{}} http://{model.authority}/nothing"

    assert chat.result(fetch) == "403\nexit 0"
    assert f"the subagent kid of the agent {chat.id} asks to reach" in chat.card()["content"]
    enabled.approve(chat.card()["requestId"])

    assert "approved" in chat.notifications()[0]
    assert chat.result(fetch, subagent_id="second") == "404\nexit 0"


def test_turning_the_sandbox_off_does_not_reach_a_subagent(enabled):
    chat = Family(enabled)
    chat.reply("/sandbox off")

    assert chat.reply(f"test -d '{enabled.folder}' && echo outside") == "outside"
    assert chat.result(f"test -d '{enabled.folder}' || echo inside") == "inside\nexit 0"


def test_a_profile_gives_its_instructions_and_its_model_and_a_broken_one_is_named(enabled):
    enabled.configure(researchModel="cheap")
    enabled.write(".clawmini/profiles/librarian.md", LIBRARIAN)
    enabled.write(".clawmini/profiles/reviewer.md", "---\nname: [reviewer\n---\n")
    chat = Family(enabled, env={"MODEL": "large"}, modelShorthands={"small": "org/small"})

    own = chat.result('echo $MODEL; cat "$CLAW_PROFILE_FILE"', "--profile librarian")
    shipped = chat.result("echo $MODEL", "--profile planner", subagent_id="second")
    listed = enabled.run("subagents", "profiles")

    assert (own, shipped) == ("org/small\nBe brief.\nexit 0", "cheap\nexit 0")
    assert "Tools: read, find. Not given: Bash. Model: small." in listed.stdout
    assert "reviewer.md, line " in listed.stderr
    assert "reviewer.md, line " in chat.result("true", "--profile reviewer", subagent_id="third")


def load(root, content, settings='{"researchProfiles": true}'):
    (root / ".clawmini" / "profiles").mkdir(parents=True)
    (root / ".clawmini" / "settings.json").write_text(settings)
    (root / ".clawmini" / "profiles" / "mine.md").write_bytes(content)
    return SettingsSource(Workspace(root)).checked()


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + LIBRARIAN.replace("\n", "\r\n").encode(),
        LIBRARIAN.encode("utf-16"),
        LIBRARIAN.encode("cp1252"),
        LIBRARIAN.replace(": ", ":\u00a0").encode(),
        ("\n" + LIBRARIAN.replace("---\n", "--- \n").replace("name:", "# Mine\nname:").rstrip()).encode(),
        LIBRARIAN.replace("Read, Bash, glob", "\n  - read_file\n  - write\n  - find").encode(),
        LIBRARIAN.replace("Read, Bash, glob", "{grep: false, list: false, write: true}").encode(),
    ],
)
def test_a_profile_loads_as_people_save_it(tmp_path, saved):
    settings = load(tmp_path, saved)

    profile = settings.profiles.by_name["librarian"]
    assert (profile.description, profile.instructions) == ("Finds café notes", "Be brief.")
    assert (profile.tools, profile.model, settings.problems) == (("read", "find"), "small", [])


@pytest.mark.parametrize(
    ("content", "finding"),
    [
        ("Just words.", "mine.md: it is not text with front matter"),
        ("---\nname: a\ndescription: b\n", "mine.md: it is not text with front matter"),
        ("---\n---\n", "front matter is empty"),
        ("---\nname: a\n---\n", "the key 'description' is missing"),
        ("---\nname: a b\ndescription: c\n---\n", "mine.md, line 2, at name"),
        ("---\nname: a\ndescription: b\ntools: 3\n---\n", "mine.md, line 4, at tools"),
        ("---\nname: a\ndescription: b\n---\n" + "x" * 70_000, "up to 64 KiB"),
    ],
    ids=range(7),
)
def test_a_broken_profile_is_named_and_the_others_load(tmp_path, content, finding):
    settings = load(tmp_path, content.encode())

    assert finding in settings.problems[0].message
    assert sorted(settings.profiles.by_name) == ["planner", "reviewer", "scout"]


@pytest.mark.parametrize("settings", ['{"maySpwan": {"a": ["b"]}}', '{"maySpawn": true}'])
def test_a_mistake_in_who_may_spawn_stops_a_start(tmp_path, settings):
    with pytest.raises(SettingsError, match="maySpawn"):
        load(tmp_path, b"", settings)


def test_a_subagent_reads_none_of_the_users_words_through_jobs(enabled):
    chat = Family(enabled)
    job = {"id": "private", "schedule": {"at": "1h"}, "message": "my diagnosis", "reply": "my pills"}
    enabled.api("POST", f"/api/chats/{chat.id}/cron", job, 201)

    listed = chat.result("clawmini-lite jobs list")

    assert '"private"' in listed
    assert "diagnosis" not in listed
    assert "pills" not in listed
    assert "no right to" in chat.result("clawmini-lite jobs list", "--profile scout", subagent_id="scout")
    assert "my diagnosis" in chat.reply("clawmini-lite jobs list")
