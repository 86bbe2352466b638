"""A command's edit changes its own key, and keeps the user's comments."""

import copy
import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.config import documents
from clawmini.config.changing import changing
from clawmini.config.documents import REMOVE
from clawmini.core.errors import SettingsError

names = st.sampled_from(["a", "b", "./c d", "é#", "1"])
words = st.sampled_from(["", "no", "1.0", "a: b", "// x", "/* y", "#z", '"', "\\", ",}", "é😀", "two\nlines\n", " "])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
trees = st.dictionaries(names, values, max_size=4)
edits = st.lists(st.tuples(st.lists(names, min_size=1, max_size=3).map(tuple), st.just(REMOVE) | values), max_size=4)


def scalar(value):
    return json.dumps(value, ensure_ascii=False)


def as_jsonc(value, note, random, path=()):
    if not isinstance(value, dict):
        return scalar(value)

    def gap():
        return random.choice(["", " ", "\n  ", "/* {} */", " // {}\n", " # {}\n"]).format(note(path))

    members = [f"{gap()}{scalar(k)}: {as_jsonc(v, note, random, (*path, k))}{gap()}" for k, v in value.items()]
    return "{" + ",".join(members) + random.choice(["", ","] if members else [""]) + gap() + "}"


def as_yaml(tree, note, random, path=()):
    indent, lines = "   " * len(path), []
    for name, value in tree.items():
        lines += [f"{indent}# {note(path)}"] * random.randint(0, 1)
        start = f"{indent}{scalar(name)}:"
        if value and isinstance(value, dict) and random.randint(0, 3):
            lines += [start, as_yaml(value, note, random, (*path, name))]
        elif value and isinstance(value, list) and random.randint(0, 3):
            lines += [start, *(f"{indent}- {scalar(item)}" for item in value)]
        elif value == "two\nlines\n":
            lines += [f"{start} |", f"{indent}  two", f"{indent}  lines", ""]
        else:
            lines += [f"{start} {'' if value is None else scalar(value)}  # {note(path)}"]
    return "\n".join([*lines, f"# {note(path)}"]) if tree else "{}"


def change(tree, key, value):
    """Make the edit on plain data, and return the key whose whole value went."""
    for depth, name in enumerate(key[:-1], 1):
        if not isinstance(tree.get(name), dict):
            if value is not REMOVE:
                tree[name] = {}
                change(tree[name], key[depth:], value)
            return key[:depth]
        tree = tree[name]
    if value is REMOVE:
        tree.pop(key[-1], None)
    else:
        tree[key[-1]] = copy.deepcopy(value)
    return key


@pytest.mark.parametrize(("suffix", "render"), [(".json", as_jsonc), (".yaml", as_yaml)])
@settings(max_examples=120)
@given(tree=trees, steps=edits, random=st.randoms())
def test_any_edits_give_the_right_data_and_keep_other_comments(tmp_path_factory, suffix, render, tree, steps, random):
    homes, numbers = {}, itertools.count()

    def note(path):
        homes[text := f"note{next(numbers)}!"] = path
        return text

    path = tmp_path_factory.getbasetemp() / f"edited{suffix[1:]}{suffix}"
    path.write_text(render(tree, note, random) + random.choice(["", "\n"]))
    kept, tree = set(re.findall(r"note\d+!", path.read_text())), copy.deepcopy(tree)
    assert documents.read(path.with_suffix(".json")).data == tree
    for key, value in steps:
        documents.edit(path.with_suffix(".json"), {key: value})
        gone = change(tree, key, value)
        kept = {text for text in kept if homes[text][: len(gone)] != gone}
        assert scalar(documents.read(path.with_suffix(".json")).data) == scalar(tree)
        assert kept <= set(re.findall(r"note\d+!", path.read_text()))


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "settings.json",
            '{\n    // why\n    "a": 1, // one\n    "b": 2,\n    "c": 3 // three\n}\n',
            '{\n    // why\n    "a": 5, // one\n    "c": 3, // three\n    "d": "x"\n}\n',
        ),
        (
            "settings.yaml",
            "a: 1 # one\nb: 2\n# why\nc:\n    - 'as it was'\n",
            "a: 5 # one\n# why\nc:\n    - 'as it was'\nd: x\n",
        ),
    ],
)
def test_an_edit_keeps_the_layout_the_mode_and_a_link(files, name, before, after):
    real = files.write(f"real-{name}", before)
    real.chmod(0o640)
    (files.workspace.folder / name).symlink_to(real)
    documents.edit(files.workspace.settings_file, {("a",): 5, ("b",): REMOVE, ("d",): "x"})
    assert (real.read_text(), real.stat().st_mode & 0o777) == (after, 0o640)


@pytest.mark.parametrize(
    ("text", "advice"), [("a: &shared {x: 1}\nb: *shared\n", "Edit it by hand"), ("b: [", "Check the indentation")]
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone(files, text, advice):
    path = files.write("settings.yaml", text)
    with pytest.raises(SettingsError, match=advice):
        documents.edit(files.workspace.settings_file, {("b", "x"): 2})
    assert path.read_text() == text


def test_a_change_that_would_break_the_settings_is_taken_back(files):
    path, new = files.agent("a"), files.workspace.agent_file("b")

    def change_both():
        with changing(files.workspace, path, new):
            documents.edit(new, {})
            documents.edit(path, {("directory",): "."})

    with pytest.raises(SettingsError, match="Nothing was changed"):
        change_both()
    assert (path.read_text(), new.parent.exists()) == ("{}", False)
