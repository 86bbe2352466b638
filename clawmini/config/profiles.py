"""Research profiles: Markdown files with front matter, the user's own laid over the shipped ones."""

from dataclasses import dataclass
from pathlib import Path

import clawmini
from clawmini.config import front_matter
from clawmini.config.reader import Reader
from clawmini.config.schema import Section
from clawmini.config.validation import validate
from clawmini.config.workspace import check_name
from clawmini.core import allowed_tools
from clawmini.core.errors import Refused, SettingsError
from clawmini.core.restrictions import READING_TOOLS

DEFAULT_PROFILE = "scout"
_SHIPPED = Path(clawmini.__file__).parent / "agents" / "profiles"


class _FrontMatter(Section, frozen=True):
    name: str
    description: str
    tools: str | list[str] | dict[str, bool] | None = None
    model: str | None = None


@dataclass(frozen=True)
class Profile:
    """`tools` are the reading tools among those that it lists, and `refused_tools` are the others."""

    name: str
    description: str
    instructions: str
    tools: tuple[str, ...]
    refused_tools: tuple[str, ...]
    model: str
    path: Path


@dataclass(frozen=True)
class Profiles:
    """`broken` says why each file that did not load is wrong, by the file's name without its suffix."""

    by_name: dict[str, Profile]
    broken: dict[str, str]


def _tools(listed: str | list[str] | dict[str, bool] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if listed is None:
        return READING_TOOLS, ()
    if isinstance(listed, dict):  # As opencode has it: what is not turned off is on.
        turned_off = _tools([name for name, is_on in listed.items() if not is_on])[0]
        refused = _tools([name for name, is_on in listed.items() if is_on])[1]
        return tuple(tool for tool in READING_TOOLS if tool not in turned_off), refused
    names = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    ours = {name: allowed_tools.our_name(name) for name in names}
    refused = tuple(name for name, tool in ours.items() if tool not in READING_TOOLS)
    return tuple(tool for tool in READING_TOOLS if tool in ours.values()), refused


def _read(reader: Reader, path: Path) -> Profile:
    document, instructions = front_matter.read(path, "profile")
    front = validate(document, _FrontMatter, reader.warn)
    try:
        check_name("profile name", front.name)
    except Refused as error:
        raise document.error(("name",), str(error)) from None
    model = (front.model or "").strip()
    if not model.isprintable():
        raise document.error(("model",), "this is not the name of a model. Write it on one line.")
    description = " ".join(front.description.split())
    model = "" if model == "inherit" else model
    return Profile(front.name, description, instructions, *_tools(front.tools), model, path)


def load_profiles(reader: Reader) -> Profiles:
    """A broken file is reported, and does not leave the shipped profile of its name to run in its place."""
    folder = reader.workspace.folder / "profiles"
    reader.watch(folder)
    own: dict[str, Profile] = {}
    broken: dict[str, str] = {}
    for path in sorted(folder.glob("[!.]*.[mM][dD]")):
        reader.watch(path)
        try:
            profile = _read(reader, path)
            if profile.name in own:
                raise SettingsError(f"{path}: {own[profile.name].path.name} has this name too. Rename one profile.")
            own[profile.name] = profile
        except SettingsError as error:
            broken[path.stem] = str(error)
            reader.warn(str(error))
    shipped = (_read(reader, path) for path in sorted(_SHIPPED.glob("*.md")) if path.stem not in broken)
    return Profiles({profile.name: profile for profile in shipped} | own, broken)
