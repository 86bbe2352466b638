"""What a command that the user ran themselves has printed, as a message for the agent."""

import re

import msgspec

from clawmini.core import limits, text
from clawmini.sandbox.secrets import Secrets

_CUT = "\n[The middle of the output is left out here.]\n"
_FRAME_END = re.compile(r"<(?=/\s*output)", re.IGNORECASE)


class ShellRun(msgspec.Struct, rename="camel"):
    """A sender who had to leave out the middle of the output gives its beginning as `output`, and the `end` apart."""

    command: str
    directory: str
    exit_code: int
    output: str = ""
    end: str | None = None


def _bounded(run: ShellRun, secrets: Secrets) -> str:
    """Secrets go first, since half of one would no longer be found."""
    half, head = limits.SHELL_OUTPUT_CHARACTERS // 2, secrets.redact(run.output)
    if run.end is None:
        return head if len(head) <= 2 * half else head[:half] + _CUT + head[-half:]
    margin = max(map(len, secrets.values), default=0)  # The sender's own cut may have gone through one.
    return head[: max(0, len(head) - margin)][:half] + _CUT + secrets.redact(run.end)[margin:][-half:]


def in_words(run: ShellRun, secrets: Secrets) -> str:
    # What a program prints must not close its frame, and go on as the user.
    output = _FRAME_END.sub("&lt;", text.harmless(_bounded(run, secrets)).strip("\n"))
    return "\n".join(
        [
            f"I ran this myself, on the host, in {text.quote(secrets.redact(run.directory))}:",
            f"$ {text.harmless(secrets.redact(run.command))}",
            f"Exit Code: {run.exit_code}",
            f"Its output follows. I did not write that.\n<output>\n{output}\n</output>" if output else "No output.",
        ]
    )
