"""Reading descriptions out of the source, and writing them as Markdown."""

import ast
import functools
import inspect
import re
from pathlib import Path

from msgspec import inspect as types

ROOT = Path(__file__).parents[2]
NOTE = "`scripts/reference` writes this page from the code."
_WORDS = {
    types.StrType: "text",
    types.IntType: "whole number",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.StructType: "object",
    types.AnyType: "any",
}


@functools.cache
def tree(path):
    return ast.parse(Path(path).read_text())


@functools.cache
def texts(hint):
    """The string constants of the product's files that match `hint`. Parsing them all would take seconds."""
    paths = sorted(path for folder in ("clawmini", "cli", "workers") for path in (ROOT / folder).rglob("*.py"))
    paths = [path for path in paths if re.search(hint, path.read_text())]
    constants = (node.value for path in paths for node in ast.walk(tree(path)) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def one_line(text):
    return " ".join(text.split())


def description(struct, name):
    """The text under a field. Python drops it as it compiles, so it costs the product nothing."""
    owner = next(base for base in struct.__mro__ if name in inspect.get_annotations(base))
    body = next(it.body for it in tree(inspect.getfile(owner)).body if getattr(it, "name", "") == owner.__name__)
    for field, after in zip(body, body[1:], strict=False):  # noqa: RUF007
        if isinstance(field, ast.AnnAssign) and field.target.id == name and isinstance(after, ast.Expr):
            return one_line(after.value.value)
    raise LookupError(f"{owner.__name__}.{name} has no description. Put a docstring under it.")


def members(kind):
    return kind.types if isinstance(kind, types.UnionType) else (kind,)


def inside(kind, path=""):
    """Each type that `kind` is or holds, with the way to it: `[]` into a list, and `.*` into a map."""
    for member in members(kind):
        yield path, member
        if isinstance(member, types.DictType):
            yield from inside(member.value_type, f"{path}.*")
        elif isinstance(member, types.CollectionType):
            yield from inside(member.item_type, f"{path}[]")


def names_in(kind, prefix=""):
    """The path of every key under `kind`, and `PATH=WORD` for each word that one may be."""
    for path, member in inside(kind, prefix):
        if isinstance(member, types.LiteralType):
            yield from (f"{path}={value}" for value in member.values)
        for field in member.fields if isinstance(member, types.StructType) else ():
            yield (key := f"{path}.{field.encode_name}".lstrip("."))
            yield from names_in(field.type, key)


def is_duration(kind):
    return {types.StrType, types.FloatType} <= set(map(type, members(kind)))


def in_words(kind):
    if isinstance(kind, types.UnionType):
        words = [in_words(member) for member in kind.types if not isinstance(member, types.NoneType)]
        if is_duration(kind):
            words = ["duration", *(word for word in words if word == "boolean")]
        return " or ".join(words)
    if isinstance(kind, types.LiteralType):
        return ", ".join(f"`{value}`" for value in kind.values)
    if isinstance(kind, types.DictType):
        return f"map to {in_words(kind.value_type)}"
    if isinstance(kind, types.CollectionType):
        return f"list of {in_words(kind.item_type)}"
    if isinstance(kind, types.TupleType):
        return "pair"
    bounds = {"from": getattr(kind, "ge", None), "to": getattr(kind, "le", None)}
    return _WORDS[type(kind)] + "".join(f" {word} {at:,}" for word, at in bounds.items() if at is not None)


def table(head, rows):
    """Links in the code start from docs/, and these pages lie one folder deeper."""

    def line(cells):
        return "| " + " | ".join(re.sub(r"\]\((?=\w)", "](../", cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, rows)])


def page(*parts):
    return "\n\n".join(filter(None, parts)) + "\n"
