"""permissions.json: which shell commands an agent may run, must ask for, or hands to the user."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, get_args

from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.reader import Reader
from clawmini.config.schema import Section
from clawmini.config.validation import validate
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.core.events import GuardAction

Words = tuple[str, ...]

STRICTNESS: tuple[GuardAction, ...] = get_args(GuardAction)

STARTER = """\
{
  "rules": [
    { "command": "git push", "action": "stage", "passthrough": ["--help"] },
    { "command": "git commit --amend", "action": "ask" },
    { "command": "git rebase", "action": "ask", "passthrough": ["--abort", "--continue", "--help"] },
    { "command": "git reset --hard", "action": "ask" },
    { "command": "git filter-branch", "action": "ask" },
    { "command": "git filter-repo", "action": "ask" }
  ]
}
"""
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_NOT_LITERAL = re.compile(r"[*|;&<>$`]|^\s*\w+=")


class RuleEntry(Section, frozen=True):
    command: str
    """The first words of an invocation, quoted as in a shell. There are no wildcards, and a `*` gets a warning."""
    action: GuardAction
    """What becomes of an invocation that matches."""
    passthrough: list[str | list[str]] = []
    """Runs of words, each as text or a list. One that stands after the prefix and before `--` skips this rule."""


class Layer(Section, frozen=True):
    rules: list[RuleEntry] = []
    """The rules by which [a command is judged](permissions.md#how-a-command-is-judged)."""
    dynamic: GuardAction | None = None
    """The action for a program that is known only at run time, as in `$tool push`. By default `allow`."""


class PermissionsFile(Layer, frozen=True):
    projects: dict[str, Layer] = {}
    """More `rules`, and a `dynamic`, for the agent whose directory that is: absolute, or from the workspace's root."""


class CommandRule(NamedTuple):
    """`prefix` has its program without a path. A rule with no `project` is for every agent."""

    command: str
    action: GuardAction
    prefix: Words
    passthrough: tuple[Words, ...] = ()
    project: str | None = None


@dataclass(frozen=True)
class Permissions:
    """The rules for one agent. `dynamic` decides what is known only at run time."""

    rules: tuple[CommandRule, ...] = ()
    dynamic: GuardAction = "allow"

    @cached_property
    def restricts(self) -> bool:
        return self.dynamic != "allow" or any(rule.action != "allow" for rule in self.rules)

    @cached_property
    def by_prefix(self) -> dict[Words, list[CommandRule]]:
        """Each beginning of a prefix is a key too, so a search can stop at the first that is missing."""
        index: dict[Words, list[CommandRule]] = {}
        for rule in self.rules:
            for length in range(1, len(rule.prefix) + 1):
                index.setdefault(rule.prefix[:length], [])
            index[rule.prefix].append(rule)
        return index

    @cached_property
    def unfinished(self) -> set[Words]:
        """The beginnings that more words could turn into a match for a rule that restricts."""
        restricting = (rule.prefix for rule in self.rules if rule.action != "allow")
        return {prefix[:length] for prefix in restricting for length in range(1, len(prefix))}

    @cached_property
    def as_written(self) -> dict[str, object]:
        return {"rules": [described(rule) for rule in self.rules], "dynamic": self.dynamic}


@dataclass(frozen=True)
class PermissionRules:
    everyone: Permissions
    projects: dict[Path, Permissions]

    def of(self, directory: Path) -> Permissions:
        return self.projects.get(directory, self.everyone)


def described(rule: CommandRule) -> dict[str, object]:
    passthrough = [shlex.join(words) for words in rule.passthrough]
    return {"command": rule.command, "action": rule.action, "passthrough": passthrough, "project": rule.project}


def _words(written: str | list[str]) -> Words:
    """Text from a web page has no-break spaces, with which a rule would never match."""
    try:
        words = tuple(shlex.split(written.replace("\xa0", " ")) if isinstance(written, str) else written)
    except ValueError:
        raise Refused("a quote is not closed here. Close it.") from None
    if not any(words):
        raise Refused("this is empty. Fill it in, or remove it.")
    return words


def prefix_of(command: str) -> Words:
    program, *rest = _words(command)
    return (program.rpartition("/")[2], *rest)


def rule_of(entry: RuleEntry, project: str | None = None) -> CommandRule:
    passthrough = tuple(map(_words, entry.passthrough))
    return CommandRule(entry.command, entry.action, prefix_of(entry.command), passthrough, project)


def not_literal(command: str) -> str | None:
    """What to say of a rule that is written as a pattern or a script, and so would hardly ever match."""
    if found := _NOT_LITERAL.search(_QUOTED.sub("_", command)):
        return (
            f"{text.quote(found[0].strip())} has no special meaning in a rule, which covers all that begins with its "
            "words. Leave it out, or put it in quotes to match that very text."
        )
    return None


def _laid_over(
    below: Permissions, reader: Reader, document: Document, layer: Layer, project: str | None
) -> Permissions:
    key: KeyPath = () if project is None else ("projects", project)
    rules = []
    for number, entry in enumerate(layer.rules):
        try:
            rules.append(rule_of(entry, project))
        except Refused as error:
            raise document.error((*key, "rules", number), str(error)) from None
        if remark := not_literal(entry.command):
            reader.warn(f"{document.where((*key, 'rules', number, 'command'))}: {remark}")
    return Permissions((*below.rules, *rules), layer.dynamic or below.dynamic)


def load_permissions(reader: Reader) -> PermissionRules:
    document = reader.document(reader.workspace.permissions_file, safety=True)
    if document is None:
        return PermissionRules(Permissions(), {})
    file = validate(document, PermissionsFile, warn=None)
    everyone = _laid_over(Permissions(), reader, document, file, None)
    projects: dict[Path, Permissions] = {}
    for written, layer in file.projects.items():
        directory = reader.workspace.project(written)
        projects[directory] = _laid_over(projects.get(directory, everyone), reader, document, layer, written)
    return PermissionRules(everyone, projects)


def for_directories(reader: Reader, rules: PermissionRules, directories: set[Path]) -> dict[Path, Permissions]:
    """A misspelt project must not lift what it restricts, so until it is mended that holds for every agent."""
    found = {directory: rules.of(directory) for directory in directories}
    for stray in sorted(rules.projects.keys() - directories):
        own = rules.projects[stray]
        restricting = tuple(rule for rule in own.rules if rule.project is not None and rule.action != "allow")
        dynamic = own.dynamic if own.dynamic != rules.everyone.dynamic else "allow"
        finding = f"no agent works in {stray}. Correct that path, or remove its entry."
        is_fatal = bool(restricting) or dynamic != "allow"
        reader.warn(f"{reader.workspace.permissions_file}, at projects: {finding}", fatal=is_fatal)
        for directory, its in found.items():
            found[directory] = Permissions(its.rules + restricting, max(its.dynamic, dynamic, key=STRICTNESS.index))
    return found
