"""A stand-in for `atuin`, after the command line in its source. It refuses what that refuses, and whatever else
clawmini has no business asking. Its history is a file of JSON lines, beside the link through which it is run.
"""

import argparse
import json
import os
import re
import sys
import uuid

HISTORY = os.path.join(os.path.dirname(sys.argv[0]), "history.jsonl")
FILTERED = re.compile(r"^ |ghp_[a-zA-Z0-9]{36}")


def unsigned(word):
    if not word.isdigit():
        raise ValueError(word)
    return int(word)


def parse():
    def add(parent, name):
        return parent.add_parser(name, allow_abbrev=False)

    top = argparse.ArgumentParser(prog="atuin", allow_abbrev=False)
    groups = top.add_subparsers(dest="group", required=True)
    verbs = add(groups, "history").add_subparsers(dest="verb", required=True)
    start, end, search = add(verbs, "start"), add(verbs, "end"), add(groups, "search")
    start.add_argument("command", nargs="*")
    end.add_argument("id", type=uuid.UUID)
    end.add_argument("--exit", "-e", type=int, required=True)
    end.add_argument("--duration", "-d", type=unsigned)
    search.add_argument("query", nargs="*")
    search.add_argument("--search-mode", choices=["prefix", "full-text", "fuzzy", "skim"], default="fuzzy")
    search.add_argument("--filter-mode", choices=["global", "host", "session", "directory", "workspace"])
    search.add_argument("--author", choices=["$all-user", "$all-agent"])
    search.add_argument("--limit", type=int)
    search.add_argument("--cmd-only", action="store_true")
    search.add_argument("--print0", action="store_true")
    options = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if any(re.fullmatch(r"-\d+", word) for word in options):  # Its parser takes that for a flag, unlike this one.
        top.error("unexpected argument")
    return top.parse_args()


def entries(path=HISTORY):
    found = {}
    if os.path.exists(path):
        with open(path) as file:
            for change in (json.loads(row) for row in file if row.endswith("\n")):
                found.setdefault(change["id"], {}).update(change)
    return list(found.values())


def save(**change):
    with open(HISTORY, "a") as file:
        file.write(json.dumps(change) + "\n")


def search(given):
    if "ATUIN_SESSION" not in os.environ:
        sys.exit("Error: Failed to find $ATUIN_SESSION in the environment.")
    pattern = re.sub(r"\\\*|%", ".*", re.escape(" ".join(given.query))).replace("_", ".")
    matches = re.match if given.search_mode == "prefix" else re.search
    among = [it for it in entries() if given.author in (None, f"$all-{it['kind'] or 'user'}")]
    newest = dict.fromkeys(it["command"] for it in among[::-1] if matches(pattern, it["command"], re.IGNORECASE))
    if not (found := list(newest)[: given.limit]):
        sys.exit(1)
    for command in reversed(found):
        print(command if given.cmd_only else f"2026-01-01 00:00:00\t{command}\t1s", end="\0" if given.print0 else "\n")


def main():
    given, env = parse(), os.environ
    if given.group == "search":
        search(given)
    elif given.verb == "end":
        save(id=given.id.hex, exit=given.exit, duration=given.duration)
    elif not FILTERED.search(command := " ".join(given.command)):
        author, kind = env.get("ATUIN_HISTORY_AUTHOR", "you"), env.get("ATUIN_HISTORY_AUTHOR_KIND")
        save(id=(new := uuid.uuid4().hex), command=command, cwd=env.get("PWD", os.getcwd()), author=author, kind=kind)
        print(new)


if __name__ == "__main__":
    main()
