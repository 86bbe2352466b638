"""Commands out of text, text made safe to show, and command lines out of actions."""

import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from clawmini.core import actions, commands, limits, roles, text
from clawmini.core.content import File, Script
from clawmini.core.errors import Refused
from tests.core.story import ACTION

EXPANSIONS = {"hi": "hello /bye", "bye": "goodbye", "halt": "/stop", "again": "/new", "stop": "no"}


@pytest.mark.parametrize(
    ("typed", "parsed"),
    [
        (" /reject R too\nrisky ", (False, ("reject", "R too\nrisky"), " /reject R too\nrisky ")),
        ("/Stop", (False, None, "/Stop")),
        ("/stopped", (False, None, "/stopped")),
        ("please /approve R", (False, None, "please /approve R")),
        ("/new", (True, None, "")),
        ("/new /hi", (True, None, "hello /bye")),
        ("a/hi /hi/ /hi /what", (False, None, "a/hi /hi/ hello /bye /what")),
        ("/halt", (False, ("stop", ""), "/stop")),
        ("/again", (False, None, "/new")),
        ("/upgrade", (False, ("upgrade", ""), "/upgrade")),
    ],
)
def test_a_command_starts_the_message_and_names_expand_once(typed, parsed):
    assert commands.parse(typed, EXPANSIONS.get) == parsed


@settings(max_examples=25)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.text("'\"\\$`!{},.a \n~*#"), min_size=1))
@example(["{a,b}", "{1..3}", "x{,}", "", "it's", "\x1b1", "\u202ea", "~"])
def test_bash_reads_a_shown_command_line_back_as_the_same_words(words):
    line = text.command_line(words)
    assert line.isprintable()
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], env=env, capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words


def test_what_would_hide_or_drive_a_terminal_is_spelt_out():
    assert text.harmless("é\t👩\u200d🔬\r\n\x1b[2J\r\x9b\u202e") == "é\t👩\u200d🔬\n\\x1b[2J\\r\\u009b\\u202e"
    assert text.visible("a b\n\u00a0\u200b\u3164\U000e0041") == "a b\\n\\u00a0\\u200b\\u3164\\U000e0041"
    assert text.command_line(["cp", "{{f}}", "a b"]) == "cp {{f}} 'a b'"


@given(st.text() | st.text("./\\-a"))
@example("é" * 100_000 + ".txt")
def test_any_name_becomes_one_harmless_path_component(name):
    safe = text.safe_file_name(name)
    assert 0 < len(safe.encode()) <= 200
    assert safe.strip(".")
    assert not safe.startswith("-")
    assert not set(safe) & set("/\\\0 $'\"\n")


def test_amounts_read_well():
    assert [text.size(n) for n in (1, 1536, 5 << 20)] == ["1 byte", "1.5 KiB", "5 MiB"]
    assert [text.duration(n) for n in (0.5, 90, 60, 604800)] == ["0.5 s", "90 s", "1 minute", "7 days"]


def test_a_command_line_names_the_pinned_copies():
    file, script = File("main/a b.txt", 1, "f" * 64), Script(1, File("main/run.sh", 1, "5" * 64), copied=True)
    action = replace(ACTION, command="./bin/sh", policy_args=("main/run.sh",), args=("-i={{f}}", "{{g}}"))
    words = actions.argv(replace(action, files={"f": file}, scripts=(script,)), "/w", "/c")
    assert words == ["/w/bin/sh", "/c/2/run.sh", "-i=/c/1/a_b.txt", "{{g}}"]


@pytest.mark.parametrize("words", [["a\0"], ["é" * (limits.ARGUMENT_BYTES // 2 + 1)], [""] * 50_000])
def test_what_the_system_would_refuse_is_refused_first(words):
    with pytest.raises(Refused, match="--file"):
        actions.check_runnable(words)


def test_roles_are_chosen_by_name_or_group():
    assert roles.choose("turns, api", None) == ["api", "turns"]
    assert roles.choose("daemon", "web,adapter-discord") == list(roles.ROLES)
    for only, exclude, cause in (
        ("turn", None, "not exist"),
        ("google-chat", None, "not supported"),
        ("api", "api", "no role"),
    ):
        with pytest.raises(Refused, match=cause):
            roles.choose(only, exclude)
