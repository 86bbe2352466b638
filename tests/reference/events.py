"""docs/reference/events.md, from the events and their docstrings."""

import inspect
import itertools
import typing

from msgspec import inspect as types

from clawmini.core.events import AnyEvent
from tests.reference import source

_KINDS = [types.type_info(kind) for kind in typing.get_args(AnyEvent)]


def _field(field):
    def kind(member):
        return f"`{member.cls.__name__}`" if isinstance(member, types.StructType) else source.in_words(member)

    structs = [it for _, it in source.inside(field.type) if isinstance(it, types.StructType)]
    words = source.in_words(field.type).replace("object", kind(structs[0])) if structs else source.in_words(field.type)
    return f"`{field.encode_name}`{'' if field.required else '?'}: {words}"


def _row(struct):
    meaning, _, content = source.one_line(struct.cls.__doc__ or "").partition(" Content: ")
    if not meaning:
        raise LookupError(f"{struct.cls.__name__} has no description. Give it a docstring.")
    for field in struct.fields:
        meaning = meaning.replace(f"`{field.name}`", f"`{field.encode_name}`")
    fields = "<br>".join(map(_field, struct.fields))
    return f"`{struct.cls.__name__}`", meaning, fields, content[:1].upper() + content[1:]


def _sections():
    """One for each module, whose docstring explains the fields that its events share."""
    for module, kinds in itertools.groupby(_KINDS, lambda kind: inspect.getmodule(kind.cls)):
        title = module.__name__.rpartition(".")[2].capitalize()
        yield f"## {title}"
        yield source.one_line(module.__doc__).removeprefix(f"{title}.").strip()
        yield source.table(("Event", "Meaning", "Fields", "Content"), map(_row, kinds))


def page():
    held = (it for kind in _KINDS for field in kind.fields for _, it in source.inside(field.type))
    objects = {it.cls: it for it in held if isinstance(it, types.StructType)}
    return source.page(
        "# Events reference",
        f"{source.NOTE} A field with `?` is left out at its default.\n[Events](../events.md) explains the format.",
        *_sections(),
        "## Objects in fields",
        source.table(("Object", "Meaning", "Fields"), (_row(it)[:3] for it in objects.values())),
    )


def surface():
    return {f"event {kind.cls.__name__}": set(source.names_in(kind)) for kind in _KINDS}
