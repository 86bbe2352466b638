"""YAML: an edit has its effect, or is refused."""

from pathlib import Path

from tests.fuzz.editing import check_edits, parsed

SEEDS = [
    "# top\na:\n  b: [1, 2]  # two\n  c: |\n    text\nd:\n- e: 1\n-\nf:\n",
    "a: &one {b: 1, 'c': \"x\"}\nd:\n  <<: *one\n  e: *one\n",
    "%YAML 1.1\n---\na: 2025-01-02\n1: yes\nb: !!binary aGk=\nc: !!set {x}\n? [k]\n: .nan\n...\n",
    "a: !!omap [b: 1]\nc: !!int 0x1f\nd: !!bool true\ne: !!float 1e3\nf: !!timestamp 2025-01-02T03:04:05Z\n",
    "{a: 1, b: {}, c: >-\n x}",
]


def run(data):
    if document := parsed(Path("settings.yaml"), data):
        check_edits(document, may_refuse=True)


def prepare(folder):
    return run
