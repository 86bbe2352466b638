"""From a pinned action to its command line. The card and the run both get theirs here, so they cannot differ."""

import posixpath
import re

from clawmini.core import limits, text
from clawmini.core.content import Action, File
from clawmini.core.errors import Refused, TooLarge

_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")


def copy_path(action: Action, file: File) -> str:
    """Where a pinned copy lies within its request's folder. No two different files get the same place."""
    return f"{action.copies().index(file) + 1}/{text.safe_file_name(file.path)}"


def argv(action: Action, root: str, copies: str) -> list[str]:
    """The words that run, for a workspace at `root` and the pinned copies in the folder `copies`."""

    def fill(found: re.Match[str]) -> str:
        file = action.files.get(found[1])
        return f"{copies}/{copy_path(action, file)}" if file else found[0]

    program = posixpath.normpath(posixpath.join(root, action.command)) if "/" in action.command else action.command
    words = [program, *(_PLACEHOLDER.sub(fill, word) for word in (*action.policy_args, *action.args))]
    for script in action.scripts:
        if script.copied:
            words[script.position] = f"{copies}/{copy_path(action, script.file)}"
    return words


def check_runnable(words: list[str]) -> None:
    """Refuse now what the system would refuse after the approval."""
    if any("\0" in word for word in words):
        raise Refused("An argument holds a NUL character, which no program can be given. Pass it with --file.")
    sizes = [len(word.encode(errors="surrogateescape")) for word in words]
    pointers_and_terminators = 9 * len(words)
    if max(sizes) > limits.ARGUMENT_BYTES or sum(sizes) + pointers_and_terminators > limits.ALL_ARGUMENTS_BYTES:
        raise TooLarge(
            f"The arguments are too long to run: the limit is {text.size(limits.ARGUMENT_BYTES)} each and "
            f"{text.size(limits.ALL_ARGUMENTS_BYTES)} in all. Put long text in a file and pass it with --file."
        )
