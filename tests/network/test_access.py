"""sandbox.json and /sandbox."""

import contextlib
from pathlib import Path

import pytest

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import runtime_directory
from clawmini.core.errors import SettingsError
from tests.chats.shared import serve_after
from tests.support.installation import Installation

# Other tests' workspaces lie in /tmp too. A sandbox that is to cover one does not start if that is removed just then.
_ALONE = "from clawmini.sandbox import confinement; confinement.started_workspaces = list"


def test_paths_and_variables_are_allowed_and_removed_from_the_chat(stopped, tmp_path):
    notes, outbox = tmp_path / "my notes", tmp_path / "outbox"
    for folder in (notes, outbox):
        folder.mkdir()
    (notes / "today").write_text("milk")
    stopped.write(".clawmini/sandbox.json", "{\n  // Mine.\n}\n")
    stopped.add_agent("other")
    stopped.run("up", env={"COLOUR": "blue", "HIDDEN": "x"})
    probe = f"cat '{notes}/today' 2>&-; touch '{notes}/no' '{outbox}/yes' 2>&-; echo \" ${{COLOUR-}}${{HIDDEN-}}.\""

    stopped.reply(f"/sandbox allow '{notes}' COLOUR write {outbox}")

    assert stopped.reply(probe) == "milk blue."
    assert stopped.reply(probe, "other") == "."
    assert [path.name for folder in (notes, outbox) for path in folder.iterdir()] == ["today", "yes"]
    assert stopped.reply("echo $TMPDIR $LANG ${USER:+user}") == "/tmp C.UTF-8 user"
    assert all(word in stopped.reply("/sandbox") for word in ("is on", str(notes), str(outbox), "COLOUR"))

    stopped.reply(f"/sandbox remove '{notes}' {outbox} COLOUR")
    stopped.reply("/sandbox global allow COLOUR")
    assert [stopped.reply(probe, chat) for chat in ("main", "other")] == ["blue."] * 2
    assert "global remove" in stopped.reply("/sandbox remove COLOUR")
    assert "// Mine." in stopped.workspace.sandbox_file.read_text()

    before = stopped.workspace.sandbox_file.read_text()
    for wrong in (
        f"write {tmp_path}",
        "./.clawmini/state",
        "/",
        "https://example.com",
        "A=b",
        "./missing",
        "127.0.0.1",
    ):
        assert "Nothing was changed" in stopped.reply(f"/sandbox allow {wrong}"), wrong
    assert stopped.workspace.sandbox_file.read_text() == before


def test_no_rule_shows_the_settings_or_our_sockets(stopped, tmp_path):
    (tmp_path / "alias").symlink_to(stopped.root)
    (tmp_path / "visible").write_text("seen")
    shown = [str(tmp_path), str(runtime_directory().parent)]
    stopped.write(".clawmini/sandbox.json", {"filesystem": {"allowRead": shown}})
    serve_after(stopped, _ALONE)

    hidden = f"'{stopped.folder}' '{tmp_path}/alias/.clawmini' {runtime_directory()}"
    assert stopped.reply(f"cat {tmp_path}/visible; find {hidden} -mindepth 1; echo x > own; cat own") == "seenx"
    assert stopped.reply("clawmini-lite reply still here") == "Sent."


def test_the_sandbox_is_off_only_for_what_the_user_types_in_that_session(claw):
    sees = "test -e ../.clawmini/settings.json && echo outside || echo inside"
    claw.add_agent("probe", sees)
    claw.add_policy("nothing", "true")

    assert "approve its own requests" in claw.reply("/sandbox off")
    receipt = claw.send(sees)
    assert receipt["reply"] == "outside"
    assert "OFF" in receipt["warnings"][0]
    assert "OFF" in claw.reply("/sandbox status")
    assert claw.reply("anything", "probe") == "inside"

    claw.approve(claw.ask(f"nothing --then '{sees}'"))
    claw.settle()
    assert claw.transcript(role="agent")[-1]["content"] == "inside"
    assert "none" in [event["event"]["environment"] for event in claw.events("TurnStarted")]

    claw.reply("/sandbox toggle")
    assert claw.reply(sees) == "inside"
    claw.reply("/sandbox toggle")
    assert claw.reply(f"/new {sees}") == "inside"
    assert [event["event"]["on"] for event in claw.events("SandboxSwitched")] == [False, True, False]
    assert claw.reply("echo /sandbox off; clawmini-lite reply /sandbox off")
    assert claw.reply(sees) == "inside"


def test_removing_a_domain_also_ends_its_grant_for_the_session(claw, site):
    claw.reply(site.fetch())
    claw.approve(claw.api("GET", "/api/requests")[0]["id"])
    claw.settle()

    assert "Removed" in claw.reply(f"/sandbox remove {site.place}")
    assert claw.reply(site.fetch()).endswith("403")


def test_a_broken_file_stops_a_start_and_later_leaves_the_last_good_rules_in_force(stopped, site):
    broken = '{\n  "network": {"allowedDomain": []}\n}'
    stopped.write(".clawmini/sandbox.json", broken)
    said = stopped.run("up", code=1).stderr
    assert "sandbox.json, line 2, at network.allowedDomain" in said
    assert "Did you mean 'allowedDomains'" in said

    stopped.write(".clawmini/sandbox.json", {"network": {"allowedDomains": [site.place]}})
    stopped.up()
    stopped.write(".clawmini/sandbox.json", broken)

    receipt = stopped.send(site.fetch())
    assert receipt["reply"] == "hello 200"
    assert "last good settings" in receipt["warnings"][0]
    assert "Nothing was changed" in stopped.reply("/sandbox allow example.com")


def test_a_project_combines_lists_and_replaces_scalars(stopped):
    own = {"network": {"allowedDomains": ["*.Example.com."]}, "sandbox": {"maxProcesses": 20}}
    common = {"network": {"allowedDomains": ["example.com"]}, "sandbox": {"maxProcesses": 99, "maxMemoryMiB": 512}}
    stopped.write(".clawmini/sandbox.json", {**common, "projects": {f"{stopped.root}/main/": own}})

    agents = SettingsSource(stopped.workspace).checked().agents

    summary = {name: (a.access.domains, a.access.max_processes, a.access.max_memory_mib) for name, a in agents.items()}
    assert summary == {"main": (("example.com", "*.example.com"), 20, 512), "default": (("example.com",), 99, 512)}


def policy(**rule):
    return {"sandbox": {"requestPolicies": [{"destination": "example.com:443", "allow": [rule]}]}}


def test_each_mistake_is_named_with_its_place_and_fix(stopped):
    mistakes = [
        (policy(method=["GET"]), r"allow\[0\].method.*Did you mean 'methods'"),
        (policy(paths=["/v1/*"]), r"requestPolicies\[0\].*pathPrefixes"),
        ({"sandbox": {"requestPolicies": [{"destination": "example.com", "allow": []}]}}, "example.com:443"),
        ({"network": {"allowedDomains": ["*"]}}, r"allowedDomains\[0\].*not a domain"),
        ({"sandbox": {"exposeEnv": ["TOKEN=hunter2"]}}, "'TOKEN' is not just"),
        ({"sandbox": {"exposeEnv": ["CLAWMINI_REDIS_URL"]}}, "clawmini's own"),
        ({"filesystem": {"allowWrite": ["."]}}, r"allowWrite\[0\].*contains the settings"),
        ({"filesystem": {"allowRead": ["./main/sub"]}}, "could swap it for a link"),
        ({"network": {"deniedDomains": []}}, "no list of denials"),
        ({"filesystem": {"allowRead": ["$HOME/notes"]}}, "write your home as ~/"),
        ({"projects": {"./main": {"projects": {}}}}, "unknown"),
    ]
    for content, expected in mistakes:
        stopped.write(".clawmini/sandbox.json", content)
        with pytest.raises(SettingsError, match=expected):
            SettingsSource(stopped.workspace).checked()


def test_a_script_under_an_allowed_write_path_may_not_run_unasked(stopped, tmp_path):
    script = stopped.write(tmp_path / "tools/run.sh", "#!/bin/sh\n", mode=0o755)
    stopped.add_policy("tool", str(script), autoApprove=True)
    stopped.write(".clawmini/sandbox.json", {"filesystem": {"allowWrite": [str(script.parent)]}})

    with pytest.raises(SettingsError, match="may not use autoApprove"):
        SettingsSource(stopped.workspace).checked()


def test_linked_state_and_other_workspaces_stay_hidden_too(stopped, tmp_path):
    (stopped.folder / "state").rename(tmp_path / "big disk")
    (stopped.folder / "state").symlink_to(tmp_path / "big disk")
    stopped.write(".clawmini/sandbox.json", {"filesystem": {"allowRead": [str(tmp_path)]}})
    with contextlib.closing(Installation(tmp_path / "second")) as second:
        second.init()
        second.up()
        stopped.up()

        assert stopped.reply(f"find '{tmp_path}/big disk' '{second.folder}' -mindepth 1; ls {second.root}") == "main"


def test_a_link_of_the_agents_making_cannot_break_the_settings(claw):
    (claw.root / "main/out").mkdir()
    assert "may now write" in claw.reply("/sandbox allow write ./main/out")

    claw.reply("rmdir out; ln -s /proc out")

    assert SettingsSource(claw.workspace).checked().territory.directories.isdisjoint({Path("/proc")})


def test_a_misspelt_project_does_not_lift_its_request_policy(claw, site):
    restricted = {"sandbox": {"requestPolicies": [{"destination": site.place, "allow": [{"methods": ["GET"]}]}]}}
    file = {"network": {"allowedDomains": [site.place]}, "projects": {str(claw.root / "mian"): restricted}}
    claw.write(".clawmini/sandbox.json", file)

    assert claw.reply(site.fetch(method="DELETE")).endswith("403")
    with pytest.raises(SettingsError, match="no agent works in"):
        SettingsSource(claw.workspace).checked()


def test_removing_what_was_allowed_for_always_ends_it_in_every_chat(claw, site):
    claw.reply(site.fetch())
    claw.approve(claw.api("GET", "/api/requests")[0]["id"], scope="always")
    claw.settle()
    claw.reply("/sandbox allow example.com:443 example.com:80")

    claw.reply(f"/sandbox remove {site.place} example.com", "second", agent="main")

    assert claw.reply(site.fetch()).endswith("403")
    assert "example.com" not in claw.workspace.sandbox_file.read_text()


def test_the_answers_say_what_an_edit_does_not_achieve(claw):
    assert "Every agent may now reach *.example.com" in claw.reply("/sandbox allow global *.example.com")
    assert "still allowed, by *.example.com" in claw.reply("/sandbox remove api.example.com")
    assert "The server has no NOT_SET" in claw.reply("/sandbox allow NOT_SET")
    claw.write(".clawmini/sandbox.json", {"filesystem": {"allowRead": ["./ntoes"]}})
    assert "ntoes (missing)" in claw.reply("/sandbox")


def test_an_unconfined_turn_cannot_take_over_an_outcome(claw):
    request_id = claw.ask("run-host -- --command true")
    claw.reply("/sandbox off")
    claw.send("until [ -e go ]; do sleep 0.05; done; clawmini-lite fetch-pending; echo end", wait=False)
    claw.run("requests", "reject", request_id)

    claw.write("main/go", "")
    claw.settle()

    assert [line["content"][:3] for line in claw.transcript(role="agent")[-2:]] == ["end", "Req"]
