"""Skills, their manifest and an agent's copies."""

import codecs
import json
import re

import pytest

from clawmini.config.reader import Reader
from clawmini.config.skills import read_skill, shipped_skills
from clawmini.config.source import SettingsSource
from clawmini.core import allowed_tools
from clawmini.core.errors import SettingsError
from clawmini.service.admin import setup
from clawmini.service.agent_side import manual
from tests.chats.shared import Chat
from tests.subagents.shared import Family

SHIPPED = (
    "clawmini-jobs clawmini-requests clawmini-subagents docs-search mail notify observations run-host "
    "schedule skill-creator today web-pages"
)


def skill(name, more=""):
    return f"---\nname: {name}\ndescription: Finds café notes\n{more}\n---\nThe way of {name}.\n"


def add_skill(claw, name, more=""):
    claw.write(f".clawmini/templates/skills/{name}/SKILL.md", skill(name, more))


def for_jobs(claw, *names):
    claw.write(".clawmini/skills.json", {"turns": {"job": {"skills": list(names)}}})
    settings = SettingsSource(claw.workspace).current()
    return settings.manifest.outfit("main", "job"), " ".join(problem.message for problem in settings.problems)


@pytest.fixture
def files(empty):
    setup.initialise(empty.workspace, "main", "shell", "bubblewrap")
    return empty


def test_only_the_hourly_check_is_limited_by_what_is_shipped(files):
    manifest = SettingsSource(files.workspace).current().manifest

    assert [kind for kind, outfit in manifest.outfits[""].items() if outfit.tools is not None] == ["hourly"]
    for name, shipped in shipped_skills().items():
        assert read_skill(Reader(files.workspace, {}), shipped.folder) == shipped == manifest.skills[name]


def test_a_turn_gets_the_union_only_if_every_skill_has_a_list(files):
    add_skill(files, "logs", "license: MIT\nallowed-tools: Read Bash(git log:*), mcp__mail")
    add_skill(files, "web", "allowed-tools:\n  - web_fetch\n  - read_file")
    add_skill(files, "free")

    assert for_jobs(files, "logs", "web")[0].tools == ("read", "bash(git log *)", "mail__*", "webfetch")
    assert for_jobs(files, "logs", "free")[0].tools is None
    assert for_jobs(files, "*", "!free", "!skill-creator", "!clawmini-subagents")[0].tools is not None
    missing, problems = for_jobs(files, "log")
    assert missing.tools == ()
    assert "Did you mean 'logs'?" in problems


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("allowed_tools: Read", "under allowed-tools"),
        ("allowed-tools: Bash(git log *", "is no tool"),
        ("allowed-tools: Read(docs/**)", "only Bash takes a pattern"),
        ("allowed-tools: Bash(git * main)", "only at its end"),
        ("allowed-tools: true", "allowed-tools"),
        ("allowed-tools: [Read", "SKILL.md"),
    ],
)
def test_a_broken_skill_is_named_allows_nothing_and_leaves_the_others(files, more, cause):
    add_skill(files, "skill-creator", more)

    outfit, problems = for_jobs(files, "skill-creator", "notify")

    assert ([it.name for it in outfit.skills], outfit.tools) == (["notify"], ("bash(clawmini-lite reply *)",))
    assert "skill-creator/SKILL.md" in problems
    assert cause in problems


def test_a_skill_loads_as_people_save_it_and_an_empty_list_allows_nothing(files):
    add_skill(files, "bare", "allowed-tools:")
    path = files.workspace.skills / "bare" / "SKILL.md"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))

    outfit, problems = for_jobs(files, "bare")

    assert (outfit.skills[0].description, outfit.tools, problems) == ("Finds café notes", (), "")


def test_a_misspelt_manifest_stops_a_start_and_leaves_the_last_good_one_in_force(files):
    for_jobs(files, "notify")
    running = SettingsSource(files.workspace)
    before = running.current().manifest.outfit("main", "job")
    files.write(".clawmini/skills.json", {"turns": {"jobs": {"skills": ["notify"]}}})

    assert running.current().manifest.outfit("main", "job") == before
    with pytest.raises(SettingsError, match=r"skills.json.*Did you mean 'job'"):
        SettingsSource(files.workspace).checked()
    with pytest.raises(SettingsError, match=r"skills\.json"):
        SettingsSource(files.workspace).current().manifest.outfit("main", "chat")


def test_two_lists_together_allow_only_what_both_do():
    one = ("read", "bash(git *)", "bash(ls)", "mail__*")
    other = ("write", "bash(git log *)", "bash(gitk)", "mail__list*", "calendar__*")

    assert allowed_tools.in_both(one, other) == ("bash(git log *)", "mail__list*")
    assert allowed_tools.in_both(one, ("bash",)) == ("bash(git *)", "bash(ls)")


def test_copies_are_tracked_and_skills_add_overwrites_them(files):
    copies = files.root / "main/.agents/skills"
    assert files.run("skills", "list").stdout == "".join(f"- {name}\n" for name in SHIPPED.split())
    assert sorted(path.name for path in copies.iterdir()) == SHIPPED.split()
    add_skill(files, "mine")
    files.write("main/.agents/skills/notify/SKILL.md", "edited")
    (copies / "run-host/SKILL.md").unlink()

    def changes():
        steps = setup.refresh(files.workspace)
        return {step.path.split("/")[-2]: step.action for step in steps if step.action != "keep"}

    assert changes() == {"mine": "write", "notify": "skip", "run-host": "write"}
    files.run("skills", "add", "notify", "-a", "main")
    (files.workspace.skills / "mine").rename(files.root / "gone")
    assert changes() == {"mine": "remove"}
    assert ".agents/skills/notify/SKILL.md" in json.loads(files.workspace.installed_file("main").read_text())["files"]
    assert "Did you mean 'notify'?" in files.run("skills", "add", "notfy", code=1).stderr


def test_copies_lie_where_each_cli_looks_and_never_behind_a_link(files, tmp_path):
    files.add_agent("both", driver="pi", fallbacks=[{"driver": "claude"}])
    files.add_agent("none", driver="pi", skillsDir=None)
    linked = files.add_agent("linked", driver="pi")
    (linked / ".agents").symlink_to(outside := tmp_path / "outside")
    outside.mkdir()

    setup.refresh(files.workspace)

    found = {str(path.relative_to(files.root).parents[2]) for path in files.root.glob("*/.*/skills/notify/SKILL.md")}
    assert found == {"main/.agents", "both/.agents", "both/.claude"}
    assert list(outside.iterdir()) == []


def test_each_kind_of_turn_has_its_own_and_an_agents_copy_lifts_no_limit(shared):
    chat = Family(shared, '[ -n "$CLAW_CHILD_ID" ] || sh')
    add_skill(shared, "logs", "allowed-tools: Bash(git log *)")
    shared.write(".clawmini/personas/terse.md", "Be terse.")
    shared.write(".clawmini/skills.json", {"agents": {chat.id: {"job": {"skills": ["logs"], "persona": "terse"}}}})
    for name in ("logs", "own"):
        shared.write(f"{chat.id}/.agents/skills/{name}/SKILL.md", skill(name))
    telling = 'echo "$CLAW_TURN_KIND: $CLAW_SKILLS: $(cat $CLAW_PERSONA_FILE </dev/null)"'

    assert chat.reply(telling).startswith("chat: clawmini-jobs ")
    assert re.match(r"subagent: clawmini-requests .*: You are a subagent", chat.result(telling))
    shared.api("POST", f"/api/chats/{chat.id}/cron", {"id": "j", "schedule": {"every": "1h"}, "message": telling}, 201)
    shared.api("POST", f"/api/chats/{chat.id}/cron/j/run", {"wait": True})

    assert chat.said()[-1] == "job: logs: Be terse."
    assert shared.events("TurnStarted", chat.id)[-1]["event"]["restrictions"] == {"tools": ["bash(git log *)"]}
    shown = {it["name"]: it for it in shared.api("GET", f"/api/agents/{chat.id}/skills")["skills"]}
    assert (shown["own"]["source"], shown["own"]["turns"]) == ("agent", ["chat", "morning", "subagent"])
    assert (shown["logs"]["source"], shown["logs"]["allowedTools"]) == ("workspace", ["bash(git log *)"])
    assert "Tools:   bash(git log *)" in shared.run("skills", "show", "-a", chat.id).stdout


def test_each_command_that_a_shipped_skill_shows_works_and_is_on_its_list(shared):
    chat = Chat(shared, '[ "$CLAW_MESSAGE_SOURCE" != user ] || sh -e >printed')
    (chat.directory / "report.pdf").write_text("figures")
    commands = []
    for shipped in shipped_skills().values():
        for line in "".join(re.findall(r"```sh\n(.*?)```", shipped.instructions, re.DOTALL)).splitlines():
            assert shipped.tools is None or allowed_tools.allows_command(shipped.tools, line)
            commands.append(line)

    receipt = chat.send("\n".join(commands))
    said = (chat.directory / "printed").read_text()

    assert len(commands) > 20
    assert not receipt.get("error")
    assert said.count("Request ID") == 2
    assert "- jobs: " in said
    assert "# Jobs" in said


def test_the_example_in_skill_creator_loads(files):
    example = re.search(r"```markdown\n(.*?)```", shipped_skills()["skill-creator"].instructions, re.DOTALL)[1]
    files.write(".clawmini/templates/skills/weekly-report/SKILL.md", example)

    assert for_jobs(files, "weekly-report")[0].tools == ("read", "bash(git log *)")


def test_the_manual_is_searched_by_section():
    assert manual.search("How does ask mode end? /implement").startswith("- skills: Ask mode")
    assert "Nothing was found" in manual.search("zzzyzx")
