"""Which words of a command line name a file that will run as code.

Only programs that are known here are looked through. To any other, such as `cp`, a file named app.py is data, and
giving it a pinned copy in that file's place would silently do the wrong thing.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua")


class _Interpreter(NamedTuple):
    """Patterns for its name, for the options that run something other than a file, and for those with a value."""

    name: str
    no_file: str
    valued: str


_INTERPRETERS = (
    _Interpreter(r"(a|ba|da|z|k|fi)?sh", r"-[a-zA-Z]*[cs][a-zA-Z]*", r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file"),
    _Interpreter(r"(python|pypy)[\d.]*", r"-[bBdEiIOPqRsSuvx]*[cm].*", r"-[bBdEiIOPqRsSuvx]*[WX]"),
    _Interpreter(r"node(js)?|tsx|ts-node", r"-p?[ep]|--(eval|print|run)(=.*)?", r"-r|--(require|import|env-file)"),
    _Interpreter(r"(perl|ruby|lua)[\d.]*", r"-[alnpw]*e.*|-[alnpw]*E", r"-[Ir]"),
    _Interpreter(r"php[\d.]*", r"-[rS]", r"-[cd]"),
)
_WRAPPERS = {"env", "sudo", "doas", "timeout", "nice", "nohup", "time", "uv", "poetry", "pipenv", "npx", "bun", "deno"}
_WRAPPER_VALUED = r"-[ug]|--(user|group|with|python|signal)"
_BEFORE_A_PROGRAM = r"-.*|\w+=.*|[\d.]+[smhd]?|[A-Z]+|run"


def _operand(words: Sequence[str], start: int, skipped: str, valued: str, no_file: str = "-") -> int | None:
    at = start
    while at < len(words) and not re.fullmatch(no_file, words[at], re.DOTALL):
        if words[at] == "--":
            return at + 1 if at + 1 < len(words) else None
        if re.fullmatch(valued, words[at]):
            at += 1
        elif not re.fullmatch(skipped, words[at], re.DOTALL):
            return at
        at += 1
    return None


def script_positions(words: Sequence[str]) -> list[int]:
    """The places of the scripts among the arguments. The program itself, at 0, is not one of them."""
    positions = []
    at: int | None = 0
    while at is not None:
        name = os.path.basename(words[at])
        if at and ("/" in words[at] or name.endswith(SCRIPT_SUFFIXES)):
            positions.append(at)
        if known := next((each for each in _INTERPRETERS if re.fullmatch(each.name, name)), None):
            script = _operand(words, at + 1, r"[-+].*", known.valued, f"-|{known.no_file}")
            return positions if script is None else [*positions, script]
        at = _operand(words, at + 1, _BEFORE_A_PROGRAM, _WRAPPER_VALUED) if name in _WRAPPERS else None
    return positions
