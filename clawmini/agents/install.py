"""Copying templates, personas and skills to an agent, without overwriting what the user or the agent changed."""

import contextlib
import hashlib
import itertools
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from clawmini.config import documents
from clawmini.config.atomic import write_atomically
from clawmini.config.skills import SKILL_FILE
from clawmini.config.validation import ALWAYS_ALLOWED, did_you_mean, validate
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.sandbox.files import Confined

_MODES_FILE = "template.json"
_NOT_COPIED = ("settings.json", "settings.yaml", "settings.yml", _MODES_FILE)
_PERSONAS = Path(__file__).with_name("personas")

Mode = Literal["track", "seed-once"]


class Manifest(msgspec.Struct):
    files: dict[str, Mode] = {}
    """The mode of each path. The file may also be this map alone."""


class Installed(msgspec.Struct):
    sha: str


class Record(msgspec.Struct):
    files: dict[str, Installed] = {}


class Step(NamedTuple):
    """`action` is write, update, keep, skip, remove or own.

    A skipped file was edited, or was there first. One that is the agent's `own` takes the place of a whole persona.
    """

    action: str
    path: str


def _modes(template: Path) -> dict[str, Mode]:
    document = documents.read(template / _MODES_FILE)
    if document is None:
        return {}
    if isinstance(document.data.get("files"), dict):
        return validate(document, Manifest, warn=lambda _: None).files
    modes = {path: mode for path, mode in document.data.items() if path not in ALWAYS_ALLOWED}
    return validate(documents.Document(document.path, document.text, modes), dict[str, Mode], warn=None)


def _mode(modes: dict[str, Mode], path: str, unlisted: Mode = "seed-once") -> Mode:
    trees = sorted((name for name in modes if name.endswith("/") and path.startswith(name)), key=len)
    return modes.get(path) or (modes[trees[-1]] if trees else unlisted)


def _files(template: Path, not_copied: Container[str] = _NOT_COPIED) -> Iterator[tuple[str, Path]]:
    for source in sorted(template.rglob("*")):
        path = source.relative_to(template).as_posix()
        if source.is_file() and path not in not_copied and not path.startswith(".git/"):
            yield path, source


def _digest(directory: Confined, path: str) -> str | None:
    """None for no file, and an empty string for something that is not a plain file."""
    try:
        return (
            hashlib.sha256(directory.read(path, limits.ATTACHMENT_BYTES)).hexdigest()
            if directory.exists(path)
            else None
        )
    except Refused:
        return ""


@contextlib.contextmanager
def _recording(record_file: Path, *, dry_run: bool) -> Iterator[Record]:
    document = documents.read(record_file)
    record = validate(document, Record, warn=lambda _: None) if document else Record()
    before = dict(record.files)
    yield record
    if record.files != before and not dry_run:
        write_atomically(record_file, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def install(
    template: Path,
    directory: Path,
    record_file: Path,
    *,
    is_new: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
) -> list[Step]:
    """`overwrite` also replaces files that were edited or there first, but a seed only if the agent `is_new`."""
    modes = _modes(template)
    files = [(path, source, _mode(modes, path)) for path, source in _files(template)]
    with _recording(record_file, dry_run=dry_run) as record:
        return _copy(files, directory, record, is_new=is_new, overwrite=overwrite, dry_run=dry_run)


def install_skills(
    skills: list[Path],
    folders: list[str],
    directory: Path,
    record_file: Path,
    *,
    overwrite: bool,
    dry_run: bool = False,
) -> list[Step]:
    """Each skill goes into each of the `folders`."""
    files = []
    for skill in skills:
        modes = {}
        with contextlib.suppress(Refused):  # Tracking loses no edit, and one skill must not hold up the others.
            modes = _modes(skill)
        for path, source in _files(skill, not_copied=(_MODES_FILE,)):
            files += [(f"{folder}/{skill.name}/{path}", source, _mode(modes, path, "track")) for folder in folders]
    with _recording(record_file, dry_run=dry_run) as record:
        return _copy(files, directory, record, is_new=False, overwrite=overwrite, dry_run=dry_run)


def remove_skills(
    kept: Container[str],
    folders: list[str],
    template: Path | None,
    directory: Path,
    record_file: Path,
    *,
    dry_run: bool,
) -> list[Step]:
    """Take back the unedited copies of skills that are gone, but none that the agent's template brought."""
    target, steps = Confined(directory), []
    with _recording(record_file, dry_run=dry_run) as record:
        for folder, (path, known) in itertools.product(folders, list(record.files.items())):
            name = path.removeprefix(f"{folder}/").partition("/")[0]
            if not path.startswith(f"{folder}/{name}/") or name in kept or (template and (template / path).exists()):
                continue
            if f"{folder}/{name}/{SKILL_FILE}" in record.files and _digest(target, path) == known.sha:
                steps.append(Step("remove", path))
        for step in steps if not dry_run else ():
            target.remove(step.path)
            record.files.pop(step.path, None)
    return steps


def _copy(
    files: list[tuple[str, Path, Mode]],
    directory: Path,
    record: Record,
    *,
    is_new: bool,
    overwrite: bool,
    dry_run: bool,
) -> list[Step]:
    target = Confined(directory)
    if not dry_run:
        directory.mkdir(parents=True, exist_ok=True)
    steps = []
    for path, source, mode in files:
        data = source.read_bytes()
        wanted, found, known = hashlib.sha256(data).hexdigest(), _digest(target, path), record.files.get(path)
        if mode == "seed-once" and (known or (found is not None and not is_new)):
            record.files.setdefault(path, Installed(wanted))
            steps.append(Step("keep", path))
            continue
        is_ours = overwrite or (known is not None and known.sha == found)
        action = "keep" if found == wanted else "write" if found is None else "update" if is_ours else "skip"
        if action in ("write", "update") and not dry_run:
            try:
                target.write(path, data, mode=0o755 if source.stat().st_mode & 0o100 else 0o644)
            except Refused:  # The agent has put a link or a directory in the way.
                action = "skip"
        if action != "skip":
            record.files[path] = Installed(wanted)
        steps.append(Step(action, path))
    return steps


def persona_folder(name: str) -> Path:
    known = {path.name: path for path in _PERSONAS.iterdir() if path.is_dir()}
    if name not in known:
        raise NotFound(f"There is no persona {name!r}. {did_you_mean(name, known)}")
    return known[name]


def own_instructions(persona: Path, directory: Path, record_file: Path) -> list[str]:
    """The instruction files that were there before the persona. Any of ours could hide them from the CLI."""
    if documents.locate(record_file):
        return []
    modes, target = _modes(persona), Confined(directory)
    return [
        path
        for path, source in _files(persona)
        if _mode(modes, path) == "track"
        and _digest(target, path) not in (None, hashlib.sha256(source.read_bytes()).hexdigest())
    ]
