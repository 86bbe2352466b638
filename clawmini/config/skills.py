"""Skills as we hold them: the shipped ones, and the user's own laid over those. An agent's copies are never read."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

import clawmini
from clawmini.config import front_matter
from clawmini.config.documents import Document
from clawmini.config.reader import Reader
from clawmini.config.validation import suggestion, validate
from clawmini.config.workspace import check_name
from clawmini.core import allowed_tools
from clawmini.core.errors import Refused, SettingsError

SKILL_FILE = "SKILL.md"
SHIPPED = Path(clawmini.__file__).parent / "agents" / "skills"

_LIST_KEY = "allowed-tools"
_LISTED = re.compile(r"(?:[^\s,(]|\([^)]*\)?)+")


class _FrontMatter(msgspec.Struct, rename="kebab"):
    name: str
    description: str
    allowed_tools: str | list[str] | None = None


@dataclass(frozen=True)
class Skill:
    """`tools` is None where it has no list. One with a `problem` is shown to no turn, and its list is empty."""

    name: str
    folder: Path
    description: str = ""
    instructions: str = ""
    tools: tuple[str, ...] | None = ()
    problem: str | None = None


def _entries(listed: str | list[str]) -> tuple[str, ...]:
    written = _LISTED.findall(listed) if isinstance(listed, str) else listed
    return tuple(dict.fromkeys(map(allowed_tools.entry, written)))


def _tools(reader: Reader, document: Document, listed: str | list[str] | None) -> tuple[str, ...] | None:
    """The CLIs have many keys of their own, which are passed over. A slip for ours would lift the limit."""
    for key in document.data.keys() - {_LIST_KEY}:
        if key.lower() == "tools" or suggestion(key, [_LIST_KEY], cutoff=0.75):
            raise document.error((key,), f"this key is unknown. List the tools that it may use under {_LIST_KEY}.")
    if _LIST_KEY not in document.data:
        return None
    try:
        tools = _entries(listed or "")
    except Refused as error:
        raise document.error((_LIST_KEY,), str(error)) from None
    for tool in allowed_tools.built_in(tools):
        if tool not in allowed_tools.BUILT_IN and (meant := suggestion(tool, allowed_tools.BUILT_IN, cutoff=0.75)):
            reader.warn(f"{document.where((_LIST_KEY,))}: there is no tool {tool!r}. Did you mean {meant!r}?")
    return tools


def read_skill(reader: Reader, folder: Path) -> Skill:
    document, instructions = front_matter.read(folder / SKILL_FILE, "skill")
    ours = {key: value for key, value in document.data.items() if key in ("name", "description", _LIST_KEY)}
    front = validate(Document(document.path, document.text, ours), _FrontMatter, warn=None)
    try:
        check_name("skill name", front.name)
    except Refused as error:
        raise document.error(("name",), str(error)) from None
    if front.name != folder.name:
        raise document.error(("name",), f"its folder is called {folder.name!r}. Give both the same name.")
    if not (description := " ".join(front.description.split())):
        raise document.error(("description",), "this is empty. Say when the skill is to be used.")
    return Skill(front.name, folder, description, instructions, _tools(reader, document, front.allowed_tools))


def _read_shipped(folder: Path) -> Skill:
    """Ours have one key to a line, which spares every start the YAML parser."""
    _, head, instructions = (folder / SKILL_FILE).read_text(encoding="utf-8").split("---\n", 2)
    keys: dict[str, str] = dict(line.split(": ", 1) for line in head.splitlines())
    tools = _entries(keys[_LIST_KEY]) if _LIST_KEY in keys else None
    return Skill(folder.name, folder, keys["description"], instructions.strip(), tools)


@functools.cache
def shipped_skills() -> dict[str, Skill]:
    return {folder.name: _read_shipped(folder) for folder in sorted(SHIPPED.iterdir()) if folder.is_dir()}


def load_skills(reader: Reader) -> dict[str, Skill]:
    """A broken one is reported, and does not leave the shipped skill of its name to stand in its place."""
    library, skills = reader.workspace.skills, dict(shipped_skills())
    reader.watch(library)
    for folder in sorted(path for path in library.glob("[!.]*") if path.is_dir()):
        reader.watch(folder / SKILL_FILE)
        try:
            skills[folder.name] = read_skill(reader, folder)
        except SettingsError as error:
            problem = f"{error} Until then, the skill is left out and allows no tool."
            skills[folder.name] = Skill(folder.name, folder, problem=problem)
            reader.warn(problem)
    if (library / SKILL_FILE).exists():
        reader.warn(f"{library / SKILL_FILE}: a skill needs a folder of its own. Move it to NAME/{SKILL_FILE}.")
    return dict(sorted(skills.items()))
