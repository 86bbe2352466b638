"""The programs that run another program, or shell text, which stands in their arguments."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clawmini.guard.words import UNKNOWN

Argv = tuple[str, ...]
Inner = Argv | str
"""What a wrapper runs: a program with its arguments, or shell text."""


class _Syntax(NamedTuple):
    """`short` and `long` are the options that take a value. With one of the `idle` options, nothing is run."""

    short: str = ""
    long: str = ""
    operands: int = 0
    idle: str = ""


_PLAIN = {
    "builtin": _Syntax(),
    "busybox": _Syntax(),
    "caffeinate": _Syntax("tw"),
    "chroot": _Syntax("", "userspec groups", operands=1),
    "chrt": _Syntax("TPD", "sched-runtime sched-period sched-deadline", operands=1, idle="p"),
    "command": _Syntax(idle="vV"),
    "doas": _Syntax("uCa", idle="C"),
    "exec": _Syntax("a"),
    "ionice": _Syntax("cn", "class classdata", idle="pPu"),
    "nice": _Syntax("n", "adjustment"),
    "nohup": _Syntax(),
    "setsid": _Syntax(),
    "stdbuf": _Syntax("ioe", "input output error"),
    "sudo": _Syntax(
        "aCcDgpRrTtUu",
        "auth-type close-from login-class chdir group host prompt chroot role command-timeout type other-user user",
        idle="el",
    ),
    "taskset": _Syntax(operands=1, idle="p"),
    "time": _Syntax("fo", "format output"),
    "timeout": _Syntax("ks", "kill-after signal", operands=1),
    "unbuffer": _Syntax(),
}
_ENV = _Syntax("uCSaP", "unset chdir split-string argv0")
_XARGS = _Syntax("adEIJLnPRSs", "arg-file delimiter max-args max-procs max-chars process-slot-var")
_GIT = _Syntax("Cc", "git-dir work-tree namespace config-env super-prefix attr-source")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "rbash")
# The grammar takes these for programs in some places, as after `time`.
KEYWORDS = ("!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")


def _options(args: Argv, syntax: _Syntax, last: tuple[str, ...] = ()) -> tuple[dict[str, str], Argv]:
    """The leading options as getopt reads them, up to one of `last`, and the words that follow."""
    found: dict[str, str] = {}
    at = 0
    while at < len(args) and args[at].startswith("-") and not found.keys() & last:
        word, at = args[at], at + 1
        if word == "--":
            break
        if word.startswith("--"):
            typed, equals, value = word[2:].partition("=")
            valued = [name for name in syntax.long.split() if name.startswith(typed) and typed != "login"]
            name, takes_next = "--" + (*valued, typed)[0], bool(valued) and not equals
        else:
            end = next((place for place, letter in enumerate(word) if letter in syntax.short), len(word))
            found |= dict.fromkeys(word[1:end], "")
            name, value, takes_next = word[end : end + 1], word[end + 1 :], end == len(word) - 1
        if takes_next:
            value, at = "".join(args[at : at + 1]), at + 1
        found[name] = value
    return found, args[at:]


def _after_assignments(args: Argv) -> Argv:
    return args[next((at for at, word in enumerate(args) if "=" not in word), len(args)) :]


def _quoted(args: Argv) -> str:
    return " ".join('"' + re.sub(r'([$`"\\])', r"\\\1", word) + '"' for word in args)


def _env(args: Argv) -> Iterator[Inner]:
    options, rest = _options(args, _ENV, last=("S", "--split-string"))
    split = options.get("S", options.get("--split-string"))
    yield _after_assignments(rest) if split is None else f"env {split} {_quoted(rest)}"


def _filled(args: Argv, placeholder: str) -> Argv:
    return tuple(word.replace(placeholder, UNKNOWN) for word in args)


def _xargs(args: Argv) -> Iterator[Inner]:
    options, rest = _options(args, _XARGS)
    placeholder = next((options[name] or "{}" for name in ("I", "J", "i", "--replace") if name in options), None)
    yield _filled(rest, placeholder) if placeholder else (*(rest or ("echo",)), UNKNOWN)


def _find(args: Argv) -> Iterator[Inner]:
    start = None
    for at, word in enumerate((*args, ";")):
        if start is None and word in ("-exec", "-execdir", "-ok", "-okdir"):
            start = at + 1
        elif start is not None and (word == ";" or (word == "+" and args[at - 1] == "{}")):
            yield _filled(args[start:at], "{}")
            start = None


def _watch(args: Argv) -> Iterator[Inner]:
    options, rest = _options(args, _Syntax("nq", "interval equexit"))
    yield rest if options.keys() & {"x", "--exec"} else " ".join(rest)


def _flock(args: Argv) -> Iterator[Inner]:
    rest = _options(args, _Syntax("wE", "wait timeout conflict-exit-code"))[1][1:]
    yield "".join(rest[1:2]) if rest[:1] in (("-c",), ("--command",)) else rest


def _command_option(args: Argv) -> Iterator[Inner]:
    for word, following in zip(args, (*args[1:], ""), strict=False):
        if found := re.fullmatch(r"(?:-[a-z]*c|--command)|--command=(.*)", word, re.DOTALL):
            yield found[1] or following


def _eval(args: Argv) -> Iterator[Inner]:
    yield " ".join(args[args[:1] == ("--",) :])


def _trap(args: Argv) -> Iterator[Inner]:
    rest = _options(args, _Syntax())[1]
    if len(rest) > 1:
        yield rest[0]


def _alias(args: Argv) -> Iterator[Inner]:
    yield from (word.partition("=")[2] for word in args)


def _coproc(args: Argv) -> Iterator[Inner]:
    yield args[1:] if len(args) > 1 and args[1] in KEYWORDS else args


def _git(args: Argv) -> Iterator[Inner]:
    """Git runs its subcommand, whatever options of its own stand before that."""
    options, rest = _options(args, _GIT)
    if options and rest and not options.keys() & {"h", "v", "--help", "--version"}:
        yield ("git", *rest)


def _shell_text(args: Argv, stdin: str) -> str:
    letters, at = "", 0
    while at < len(args) and args[at].startswith(("-", "+")):
        word, at = args[at], at + 1
        if word in ("-", "--"):
            break
        if word in ("--version", "--help"):
            return ""
        if word.startswith("--"):
            at += word in ("--rcfile", "--init-file")
        else:
            letters, at = letters + word, at + word.lower().count("o")
    operand = "".join(args[at : at + 1])
    if "c" in letters:
        return operand
    if operand == UNKNOWN and at + 1 < len(args):  # It may be -c.
        return UNKNOWN
    return stdin if "s" in letters or operand in ("", "/dev/stdin") else ""


_SPECIAL: dict[str, Callable[[Argv], Iterator[Inner]]] = {
    "alias": _alias,
    "coproc": _coproc,
    "env": _env,
    "eval": _eval,
    "find": _find,
    "flock": _flock,
    "git": _git,
    "script": _command_option,
    "su": _command_option,
    "trap": _trap,
    "watch": _watch,
    "xargs": _xargs,
}


def run_by(argv: Argv, stdin: str) -> Iterator[Inner]:
    """What this invocation runs in turn. Its program has no path. Any of the results may be empty."""
    program, args = argv[0], argv[1:]
    if program in _SHELLS or (program in ("source", ".") and args[:1] == ("/dev/stdin",)):
        yield _shell_text(args, stdin)
    elif program in _SPECIAL:
        yield from _SPECIAL[program](args)
    elif syntax := _PLAIN.get(program):
        options, rest = _options(args, syntax)
        if not options.keys() & set(syntax.idle):
            yield rest[syntax.operands :]
