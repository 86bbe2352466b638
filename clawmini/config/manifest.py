"""The manifest, skills.json: which skills and which persona each kind of turn has."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
from msgspec import UNSET, UnsetType

from clawmini.config import front_matter
from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.reader import Reader
from clawmini.config.skills import SHIPPED, Skill, load_skills
from clawmini.config.validation import did_you_mean, validate
from clawmini.core.errors import SettingsError
from clawmini.core.events import CLOSING, TurnQueued
from clawmini.core.state import Turn

Kind = Literal["chat", "job", "morning", "hourly", "subagent"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_ALL = "*"
_SHIPPED_PERSONAS = SHIPPED.with_name("personas")


class _Pick(msgspec.Struct, frozen=True):
    skills: list[str] | UnsetType = UNSET
    """The names of its skills. `*` is all of them, and `!NAME` leaves one out."""
    persona: str | UnsetType | None = UNSET
    """The name of its persona, or `null` for none."""


class _Picks(msgspec.Struct, frozen=True):
    chat: _Pick = _Pick()
    """What a chat's own turns have."""
    job: _Pick = _Pick()
    """The same keys, for a job's turns."""
    morning: _Pick = _Pick()
    """The same keys, for the morning routine."""
    hourly: _Pick = _Pick()
    """The same keys, for the hourly routine."""
    subagent: _Pick = _Pick()
    """The same keys, for a subagent's turns."""


class _File(msgspec.Struct, frozen=True):
    turns: _Picks = _Picks()
    """For each kind of turn. What is left out stays as shipped."""
    agents: dict[str, _Picks] = {}
    """For each agent, the same keys, which lie over `turns`."""


@dataclass(frozen=True)
class Outfit:
    """What one kind of turn has. `tools` is None where its skills set no limit."""

    kind: Kind
    wanted: tuple[str, ...]
    skills: tuple[Skill, ...]
    tools: tuple[str, ...] | None
    persona: str | None
    persona_text: str

    def shows(self, name: str) -> bool:
        """Also for a skill that only the agent has."""
        return _is_wanted(self.wanted, name)


@dataclass(frozen=True)
class Manifest:
    """`outfits` are by agent, with those of all others under "". `problem` says why there are none."""

    skills: dict[str, Skill]
    outfits: dict[str, dict[Kind, Outfit]]
    problem: str = ""

    def outfit(self, agent_id: str, kind: Kind) -> Outfit:
        if self.problem:
            raise SettingsError(self.problem)
        return (self.outfits.get(agent_id) or self.outfits[""])[kind]


def kind_of(turn: Turn | TurnQueued) -> Kind:
    """An outcome, a result or a session's last turn goes on with the chat. Each keeps its own restrictions."""
    if turn.subagent:
        return "subagent"
    if turn.source != "job" or turn.routine == CLOSING:
        return "chat"
    return next((kind for kind in KINDS if kind == turn.routine), "job")


def _is_wanted(wanted: tuple[str, ...], name: str) -> bool:
    return (_ALL in wanted or name in wanted) and f"!{name}" not in wanted


@functools.cache
def _shipped() -> _Picks:
    return msgspec.json.decode((SHIPPED / "skills.json").read_bytes(), type=_File).turns


def _outfit(kind: Kind, layers: list[_Picks], skills: dict[str, Skill], personas: dict[str, str]) -> Outfit:
    picks: list[_Pick] = [getattr(layer, kind) for layer in layers]
    wanted = tuple(next(pick.skills for pick in picks if pick.skills is not UNSET))
    persona = next(pick.persona for pick in picks if pick.persona is not UNSET)
    chosen = [skill for name, skill in skills.items() if _is_wanted(wanted, name)]
    # A skill that has gone missing may have had a list, so it counts as a broken one does.
    lists = [skill.tools for skill in chosen] + [() for name in wanted if name[0] not in "*!" and name not in skills]
    is_limited = bool(lists) and None not in lists
    tools = tuple(dict.fromkeys(tool for listed in lists for tool in listed or ())) if is_limited else None
    usable = tuple(skill for skill in chosen if not skill.problem)
    return Outfit(kind, wanted, usable, tools, persona, personas.get(persona or "", ""))


def _picks_in(file: _File) -> Iterator[tuple[KeyPath, _Pick]]:
    layers: dict[KeyPath, _Picks] = {("agents", name): picks for name, picks in file.agents.items()}
    layers["turns",] = file.turns
    for key, picks in layers.items():
        yield from (((*key, kind), getattr(picks, kind)) for kind in KINDS)


def _read_file(reader: Reader) -> tuple[Document | None, _File]:
    document = reader.document(reader.workspace.manifest_file, safety=True)
    if document is None:
        return None, _File()
    file = validate(document, _File, warn=None)
    for key, pick in _picks_in(file):
        wanted = pick.skills or ()
        if wrong := [name for name in wanted if name != _ALL and ("*" in name or not name.removeprefix("!"))]:
            raise document.error((*key, "skills"), f'{wrong[0]!r} is no skill. Write "NAME", "*" or "!NAME".')
        if _ALL not in wanted and any(name.startswith("!") for name in wanted):
            raise document.error((*key, "skills"), '"!NAME" leaves a skill out of "*". Add "*", or name the others.')
    for name in file.agents:
        if name != "default" and not (reader.workspace.agents / name).is_dir():
            known = (path.name for path in reader.workspace.agents.glob("*"))
            reader.warn(f"{document.where(('agents', name))}: there is no such agent. {did_you_mean(name, known)}")
    return document, file


def _personas(reader: Reader) -> dict[str, str]:
    folder = reader.workspace.folder / "personas"
    reader.watch(folder)
    personas = {path.stem: path.read_text(encoding="utf-8").strip() for path in _SHIPPED_PERSONAS.glob("*.md")}
    for path in sorted(folder.glob("[!.]*.[mM][dD]")):
        reader.watch(path)
        try:
            personas[path.stem] = front_matter.read_text(path, "persona").replace("\0", "").strip()
        except SettingsError as error:
            reader.warn(str(error))
    return personas


def _warn_of_unknown(reader: Reader, document: Document, file: _File, skills: set[str], personas: set[str]) -> None:
    for key, pick in _picks_in(file):
        for name in (name.removeprefix("!") for name in pick.skills or () if name != _ALL):
            if name not in skills:
                finding = f"there is no skill {name!r}, so it allows no tool. {did_you_mean(name, skills)}"
                reader.warn(f"{document.where((*key, 'skills'))}: {finding}")
        if pick.persona and pick.persona not in personas:
            finding = f"there is no personas/{pick.persona}.md. {did_you_mean(pick.persona, personas)}"
            reader.warn(f"{document.where((*key, 'persona'))}: {finding}")


def load_manifest(reader: Reader) -> Manifest:
    """It sets limits, so a mistake in it stops a start, and with no good one no turn runs."""
    skills, personas = load_skills(reader), _personas(reader)
    try:
        document, file = reader.keep("skills", lambda: _read_file(reader), fatal=True)
    except SettingsError as error:
        return Manifest(skills, {}, str(error))
    if document:
        _warn_of_unknown(reader, document, file, set(skills), set(personas))
    outfits = {
        agent_id: {kind: _outfit(kind, [own, file.turns, _shipped()], skills, personas) for kind in KINDS}
        for agent_id, own in {**file.agents, "": _Picks()}.items()
    }
    return Manifest(skills, outfits)
