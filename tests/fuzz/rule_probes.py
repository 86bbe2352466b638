"""Limits that are tried in this process, on rules and on code that needs no log."""

import gzip
import itertools
import json
import re

import msgspec

from clawmini.adapters.discord import outgoing
from clawmini.adapters.kit import showing, troubles
from clawmini.agents import plans
from clawmini.agents.drivers import DRIVERS
from clawmini.config.schema import AgentFile
from clawmini.core import commit_message, limits, requests, turns
from clawmini.core import events as e
from clawmini.core.adapters import Adapter, evolve_adapter
from clawmini.sandbox.egress.tap import Tap
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service.approvals import git_settings
from clawmini.service.context import anatomy, bodies
from clawmini.service.talk import shell_output
from clawmini_workers import logs
from tests.context.test_report import copy_of, files_of
from tests.core.story import AGENT, Given, queued, started
from tests.fuzz.limit_rig import probe, succeeds
from tests.subagents.test_rules import Story

# A chat's state


@probe("REMEMBERED_SESSIONS", times=100)
def sessions(rig, count):
    return len(Given(*(e.SessionLinked("main", f"s{n}", "a") for n in range(count))).state.links)


def _asking(kind, **fields):
    chat = Given(queued(2), started(2))
    chat.when(
        requests.file, e.RequestOpened("R", kind, "a", "main", "s", 2, 10**12, "ask", "a", **fields), None, actor=AGENT
    )
    return chat


@probe("SESSION_GRANTS", times=100)
def grants(rig, count):
    chat = _asking("domain", destinations=tuple(f"a{n}.example.com:443" for n in range(count)))
    chat.when(requests.approve, "R")
    return len(chat.state.grants_of("main", "s").allowed)


@probe("LONGEST_GRANT_SECONDS", times=10**9)
def grant_life(rig, seconds):
    return seconds * succeeds(
        _asking("read", grants=("read:a",)).when, requests.approve, "R", scope="timed", seconds=seconds
    )


@probe("SUBAGENTS_AT_ONCE", times=6)
def subagents_at_once(rig, count):
    story = Story()
    spawned = [story.spawn(f"a{n}") for n in range(count)]
    return sum(bool(story.when(turns.start, turn, "w", "main", "none")) for turn in spawned)


def _delegate(story, name):
    """A subagent works, and its parent takes the result."""
    story.end(story.start(story.spawn(name)))
    for turn in story.state.queued:
        story.when(turns.deliver, turn.id, 2)


@probe("SUBAGENT_PROMPTS", is_count=True)
def subagent_prompts(rig, count):
    story = Story()
    return sum(succeeds(_delegate, story, f"a{n}") for n in range(count))


@probe("SUBAGENTS_KEPT")
def subagents_kept(rig, count):
    story = Story()
    for number in range(count):
        story.when(turns.enqueue, story.seq + 1, "main", "s")
        _delegate(story, f"a{number}")
    return len(story.state.subagents.by_id)


# Agents and commands


@probe("RETRY_DELAY_SECONDS", times=10**6)
def retry_delay(rig, seconds):
    file = msgspec.convert({"fallbacks": [{"delayMs": seconds * 1000, "retries": 100}]}, AgentFile)
    return max(plan.delay_ms for plan in plans.with_retries(file)) // 1000


@probe("WINDOWS_OF_A_RUN", times=1000)
def windows(rig, count):
    reader, named = DRIVERS["claude"].reader(), {f"a{n}": {"utilization": 0.5} for n in range(count)}
    reader.read({"type": "rate_limit_event", "rate_limit_info": {"unifiedWindows": named}})
    return len(reader.windows)


@probe("SHELL_OUTPUT_CHARACTERS", times=100)
def shell(rig, length):
    return shell_output.in_words(shell_output.ShellRun("a", "/", 0, "Q" * length), Secrets()).count("Q")


@probe("COMMIT_DIFF_CHARACTERS", margin=1000, slack=0, times=500)
def diff(rig, length):
    return commit_message.prompt("", f"diff --git a b\n{'Q' * (length // 20)}\n" * 20).count("Q")


@probe("COMMIT_MESSAGE_CHARACTERS", times=1000)
def commit_words(rig, length):
    return len(commit_message.taken_from("fix: a\n\n".ljust(length, "a")))


@probe("GIT_SETTINGS_BYTES", times=1000)
def git_file(rig, size):
    (git := rig.folder() / ".git").mkdir()
    (git / "HEAD").touch()
    (git / "config").write_text("#" * size)
    return size * succeeds(git_settings.find, Confined(git.parent), "", [], Secrets())


@probe("GIT_FOLDERS", times=50)
def git_folders(rig, count):
    home, names = rig.folder(), [f"a{n}" for n in range(count - 1)]
    for name in names:
        (home / name).mkdir()
    return count * succeeds(git_settings.find, Confined(home), "", [("cd", name) for name in names], Secrets())


@probe("LOG_FILE_BYTES", margin=1, times=100)
def log_file(rig, size):
    logs.rotate(file := rig.file("a.log", size))
    return size * file.exists()


@probe("LOG_FILES", times=25)
def log_files(rig, count):
    folder = rig.folder()
    for _ in range(count):
        logs.rotate(folder / "a.log")
        rig.file(folder / "a.log", limits.LOG_FILE_BYTES)
    return len(list(folder.iterdir()))


# Adapters


@probe("HEARD_MESSAGES", times=50)
def heard(rig, count):
    adapter = Adapter()
    for number in range(count):
        record = e.Record("adapter:a", number, 0, AGENT, e.MessageHeard("7", str(number)))
        adapter = evolve_adapter(adapter, record)
    return sum(adapter.has_heard("7", str(number)) for number in range(count))


@probe("PIECES_OF_A_REPLY", times=30)
def pieces(rig, count):
    posts = showing.posts_of(outgoing, f"{'word ' * 300}\n\n" * count, "markdown")
    return sum(post.file is None for post in posts)


@probe("ADAPTER_BACK_OFF_SECONDS", times=1000)
def back_off(rig, seconds):
    """The longest wait, up to the try whose doubled one would be `seconds`."""
    return max(itertools.islice(troubles.back_off(), seconds.bit_length() + 1))


# Captured requests


@probe("CAPTURE_BYTES", times=4)
async def capture(rig, size):
    """Both as sent and as unpacked."""
    tap, sent = Tap([]), copy_of()
    for _ in range(size // limits.MIB):
        tap.add(sent, bytes(limits.MIB))
    tap.add(sent, None)
    packed = copy_of(gzip.compress(bytes(size), 1), b"gzip")
    (is_taken,) = {succeeds(bodies.unpacked, copy) for copy in (await tap.next(), packed)}
    return size * is_taken


@probe("CAPTURE_VALUES", margin=10, times=20)
def capture_values(rig, count):
    return count * anatomy.dissect(b'{"messages": ["a"], "a": [%s0]}' % (b"0," * count)).is_known


@probe("CAPTURE_DEPTH", times=10_000)
def capture_depth(rig, depth):
    return (
        depth * anatomy.dissect(b'{"messages": ["a"], "a": %s%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))).is_known
    )


def _report(messages):
    return files_of(json.dumps({"messages": messages}).encode())["context-report.html"]


@probe("CAPTURE_SHOWN_ITEMS", times=20)
def capture_rows(rig, count):
    return len(set(re.findall(r"Q\d+Q", _report([f"Q{n:05}Q" for n in range(count)]))))


@probe("CAPTURE_SHOWN_CHARACTERS", times=50)
def capture_row(rig, length):
    return max(map(len, re.findall("(?:Q, Q )+", _report(["Q, Q " * (length // 5)]))))
