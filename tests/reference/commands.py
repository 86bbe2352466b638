"""docs/reference/commands.md, from click, the help of `clawmini-lite` and the chat commands."""

import contextlib
import inspect
import itertools
import re
from unittest import mock

import click

from clawmini.adapters import platform
from clawmini.core.commands import COMMANDS
from clawmini_cli import adapter_discord, lite, main
from tests.reference import source

_FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def _walk(command, name, parent=None):
    context = click.Context(command, info_name=name, parent=parent)
    yield context
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        if not (below := command.get_command(context, word)).hidden:
            yield from _walk(below, word, context)


def _contexts():
    found = [*_walk(main.cli, "clawmini"), *_walk(adapter_discord.adapter, "clawmini-adapter-discord")]
    return {" ".join(_path(context)): context for context in found}


def _path(context):
    return [*(_path(context.parent) if context.parent else ()), context.info_name]


def _options(command):
    return [it for it in command.params if isinstance(it, click.Option) and not it.hidden]


def _section(name, context):
    command = context.command
    if lacking := [it.name for it in (command, *_options(command)) if not it.help]:
        raise LookupError(f"In `{name}`, {', '.join(lacking)} has no description. Give it a `help`.")
    arguments = [it.make_metavar(context) for it in command.params if isinstance(it, click.Argument)]
    yield f"{'##' if name.count(' ') < 2 else '###'} {name}"
    yield f"`{' '.join([name, *arguments]).strip()}`" if arguments else ""
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
    if records := [option.get_help_record(context) for option in _options(command)]:
        yield source.table(("Flag", "Meaning"), ((f"`{flag}`", source.one_line(said)) for flag, said in records))


def _lite_help():
    return lite.__doc__.partition("COMMAND\n\n")[2].partition("\n\n")[0]


class _Reached(Exception):
    pass


def _lite_flags(words):
    """What each flag sets that the real parser takes after these words, or None if they are no command."""
    client = mock.Mock(lite.Client)
    for name, _ in inspect.getmembers(lite.Client, inspect.isfunction):
        if not name.startswith("__"):
            getattr(client, name).side_effect = _Reached
    for rest in ([], ["x"], ["x", "x"], ["x", "--at", "x"]):
        with mock.patch.object(lite, "_parse", wraps=lite._parse) as parse, contextlib.suppress(lite.Error, KeyError):
            try:
                lite._COMMANDS[words[0]](client, [*words[1:], *rest])
            except _Reached:
                _, valued, *switches = parse.call_args.args if parse.called else ([], {})
                return valued | {flag: flag for flags in switches for flag in flags}
    return None


def _lite_surface():
    found = {f"command clawmini-lite {name}": set() for name in lite._COMMANDS}
    for usage in re.findall(r"^  ([a-z][a-z|-]*(?: [a-z][a-z|-]*)?)", _lite_help(), re.MULTILINE):
        for words in itertools.product(*(word.split("|") for word in usage.split())):
            if words[0] in ("mcp", "hook"):  # These would read standard input.
                found[f"command clawmini-lite {words[0]}"] = set()
            elif (flags := _lite_flags(words)) is not None:
                # Some commands share a parser, so only the flags that the help gives to this one count.
                own = re.search(rf"^  {re.escape(usage)}\b.*(\n   .*)*", _lite_help(), re.MULTILINE)[0]
                named = {flags.get(flag) for flag in _FLAG.findall(own)}
                found[f"command clawmini-lite {' '.join(words)}"] = {flag for flag in flags if flags[flag] in named}
    return found


def _chat_help():
    """What `/NAME help` prints."""
    texts = (text for text in source.texts(r"\n/[a-z]") if re.match(r"/[a-z-]+ .*  \w.*\n/", text))
    return {text.split()[0][1:]: text for text in texts}


def page():
    rows = [
        (f"`{f'/{name} {arguments}'.strip()}`", said + ("" if name in COMMANDS else " (only on Discord and Telegram)"))
        for name, (arguments, said) in {**platform.COMMANDS, **COMMANDS}.items()
    ]
    return source.page(
        "# Commands reference",
        f"{source.NOTE} [Commands](../commands.md) explains what they have in common.",
        *(part for name, context in _contexts().items() for part in _section(name, context)),
        "## clawmini-lite",
        "[The agent's client](../agents-client.md) explains it.",
        f"```\n{_lite_help()}\n```",
        "## Chat commands",
        source.table(("Command", "What it does"), rows),
        *(f"### /{name}\n\n```\n{text}\n```" for name, text in sorted(_chat_help().items())),
    )


def surface():
    found = _lite_surface()
    for name, context in _contexts().items():
        found[f"command {name}"] = {flag for it in _options(context.command) for flag in it.opts + it.secondary_opts}
        for parameter in context.command.params:
            label = parameter.opts[-1] if isinstance(parameter, click.Option) else "argument"
            found[f"command {name}"] |= {f"{label}={word}" for word in getattr(parameter.type, "choices", ())}
    helps = _chat_help()
    for name, (arguments, _) in platform.COMMANDS.items():
        forms = re.findall(rf"^/{name} (\S.*?)  ", helps.get(name, ""), re.MULTILINE)
        found[f"chat /{name}"] = set(re.findall(r"\b[a-z]+\b", " ".join([arguments, *forms])))
    return found
