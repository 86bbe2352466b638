import json
import shutil

import pytest

from clawmini.config.territory import Territory
from clawmini.core import limits
from clawmini.integrations.repository import needed
from tests.observers.repositories import Repository


class Watched(Repository):
    def __init__(self, claw, path, *options):
        super().__init__(path, *options)
        self.claw = claw

    def watch(self, **fields):
        self.name = self.claw.api("POST", "/api/observers", {"kind": "git", "path": str(self.path), **fields}, 201)[
            "name"
        ]
        return self

    def poll(self):
        """What is new."""
        [polled] = self.claw.api("POST", "/api/observers/poll", {"name": self.name})
        assert polled["healthy"], polled
        count = polled["observations"]
        return self.claw.api("GET", f"/api/observations?limit={count}") if count else []


@pytest.fixture
def site(shared, tmp_path):
    return Watched(shared, tmp_path / f"é {tmp_path.name}")


def test_one_observation_covers_a_change_set_and_old_history_is_none(site):
    old = site.commit("Old news")
    assert site.watch().poll() == []

    site.commit("First", "a.txt", lines=2)
    new = site.commit("Second \x1b[2J\u202e", "größe.txt", lines=3)
    [seen] = site.poll()

    assert seen["summary"] == f"main: 2 commits ({old[:10]}..{new[:10]}), 2 files, +5 -0"
    assert [commit["subject"] for commit in seen["facts"]["subjects"]] == [r"Second \x1b[2J\u202e", "First"]
    assert seen["details"][2:] == ["größe.txt +3 -0", "a.txt +2 -0"]
    assert site.poll() == []
    assert seen["summary"] in site.claw.run("observations", "list").stdout
    assert seen == json.loads(site.claw.reply("clawmini-lite observations list --json"))[-1]


def test_an_empty_repository_a_new_branch_a_forced_push_and_a_deleted_branch(site):
    site.watch()
    site.commit("Begin")
    assert [seen["facts"]["change"] for seen in site.poll()] == ["created"]

    site.git("switch", "--create", "topic")
    site.commit("Draft")
    [created] = site.poll()
    assert (created["facts"]["branch"], created["facts"]["commits"]) == ("topic", 1)

    site.git("commit", "--amend", "--message", "Final")
    [forced] = site.poll()
    assert forced["summary"].startswith("topic was rewritten by force: 1 commit")

    site.git("commit", "--amend", "--message", "Last")
    site.git("reflog", "expire", "--expire=now", "--all")
    site.git("gc", "--prune=now")
    [pruned] = site.poll()
    assert [commit["subject"] for commit in pruned["facts"]["subjects"]] == ["Last"]

    site.git("switch", "main")
    site.git("branch", "-D", "topic")
    assert [seen["summary"][:17] for seen in site.poll()] == ["topic was deleted"]

    site.git("branch", "--move", "trunk")
    assert [seen["summary"].partition(".")[0] for seen in site.poll()] == ["main was deleted, or renamed to trunk"]


def test_a_repository_is_not_watched_a_second_time_by_its_git_folder(site):
    site.watch()

    assert f"{site.name} watches" in site.claw.run("observers", "add", "git", site.path / ".git", code=1).stderr


def test_a_vanished_path_is_a_failure_and_no_change(site):
    site.commit("Begin")
    site.watch()
    site.path.rename(site.path.with_name("away"))

    assert "does not exist" in site.claw.run("observers", "poll", site.name, code=1).stderr
    assert "FAILING" in site.claw.run("observers", "list").stdout
    assert site.name in site.claw.api("GET", "/api/status")["failingObservers"]

    site.path.with_name("away").rename(site.path)
    assert site.poll() == []


def test_the_agents_own_commits_are_left_out(shared):
    site = Watched(shared, shared.root / "main" / "site")
    site.git("config", "user.name", "Ada")
    site.git("config", "user.email", "ada@example.com")
    site.commit("Begin")
    site.watch(ignoreEmails=["Robot@example.com"])
    own = "cd site && date +%N >> own.txt && git add . && git commit -qm Mine"

    shared.reply(own)
    site.git("commit", "--allow-empty", "--message", "Built", "--author", "Robot <robot@example.com>")
    assert site.poll() == []

    site.commit("Theirs")
    shared.reply(own)
    [seen] = site.poll()
    assert (seen["facts"]["commits"], [file["path"] for file in seen["facts"]["files"]]) == (1, ["notes.txt"])


def test_a_link_that_the_agent_plants_shows_no_other_repository(shared, tmp_path):
    private = Repository(tmp_path / "private")
    private.commit("Not for the agent")
    site = Watched(shared, shared.root / "main" / "swapped").watch()
    shutil.rmtree(site.path)
    site.path.symlink_to(private.path)

    [polled] = shared.api("POST", "/api/observers/poll", {"name": site.name})

    assert (polled["healthy"], polled["observations"]) == (False, 0)


def test_an_inner_directory_that_an_agent_could_swap_for_a_link_is_never_mounted(tmp_path):
    outer = tmp_path / "agent"
    for name in "abcdefgh":
        assert needed(outer / name / "site", Territory({outer, outer / name}))[0] == [outer]


def test_no_file_or_link_in_an_agents_reach_chooses_what_git_is_shown(tmp_path):
    site, private, agent = Repository(tmp_path / "site"), Repository(tmp_path / "private"), tmp_path / "agent"
    objects = site.path / ".git/objects"
    (objects / "info/alternates").write_text(f"{private.path}/.git/objects\n{tmp_path}\n/\n")
    assert needed(site.path, Territory(set()))[0] == [site.path, private.path / ".git/objects"]
    assert needed(site.path, Territory({objects}))[0] == [site.path]

    agent.mkdir()
    (agent / "link").symlink_to(private.path / ".git/objects")
    (objects / "info/alternates").write_text(f"{agent}/link\n")
    assert needed(site.path, Territory({agent}))[0] == [site.path]


def test_branches_with_huge_names_do_not_swell_the_log(site):
    commit = site.commit("Begin")
    site.watch()
    long_names = (f"{commit} refs/heads/{number:03}{('/' + 'x' * 200) * 15}\n" for number in range(400))
    (site.path / ".git/packed-refs").write_text("".join(long_names))

    [polled] = site.claw.api("POST", "/api/observers/poll", {"name": site.name})

    assert "too many branches" in polled["problem"]


def test_a_repositorys_settings_run_nothing_on_the_host_and_nothing_is_written(site, tmp_path):
    site.commit("Begin")
    site.watch()
    (site.path / ".gitattributes").write_text("* diff=planted\n")
    site.commit("Next")
    marks = f"touch {tmp_path}/ran .git/ran; cat"
    for key in ("core.fsmonitor", "core.pager", "diff.external", "diff.planted.textconv", "gpg.program"):
        site.git("config", key, marks)
    site.git("config", "log.showSignature", "true")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    assert len(site.poll()) == 1
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_ten_thousand_commits_in_a_bare_repository_are_one_bounded_observation(shared, tmp_path):
    site = Watched(shared, tmp_path / "big.git", "--bare").watch()
    commit = "commit refs/heads/main\ncommitter A <a@example.com> {0} +0000\ndata 5\n{1:05}\n"
    commit += "M 644 inline f{2}\ndata 6\n{1:05}\n\n"
    site.git("fast-import", stdin="".join(commit.format(1_700_000_000 + n, n, n % 100) for n in range(10_000)))

    [seen] = site.poll()

    assert seen["summary"].startswith("main is new: 10,000 commits")
    assert len(seen["details"]) == limits.OBSERVED_COMMITS + limits.OBSERVED_FILES + 2


def test_a_linked_worktree_is_watched_from_a_folder_within_it(site, tmp_path):
    site.commit("Begin")
    site.git("worktree", "add", tmp_path / "linked")
    (tmp_path / "linked" / "deep").mkdir()
    site.name = site.claw.json("observers", "add", "git", tmp_path / "linked" / "deep")["name"]
    site.commit("Next")

    assert (site.name, len(site.poll())) == ("linked", 1)

    site.claw.run("observers", "remove", "linked")
    site.commit("Unwatched")
    site.claw.run("observers", "add", "git", tmp_path / "linked")
    assert site.poll() == []


@pytest.mark.parametrize(
    ("path", "cause"), [("nowhere", "does not exist"), ("file", "is no folder"), (".", "not a git repository")]
)
def test_a_bad_path_is_refused_and_not_kept(shared, tmp_path, path, cause):
    before = shared.api("GET", "/api/observers")
    (tmp_path / "file").touch()

    refusal = shared.run("observers", "add", "git", tmp_path / path, code=1).stderr

    assert cause in refusal
    assert "such as ~/projects/site" in refusal
    assert shared.api("GET", "/api/observers") == before
