"""Where each line of a transcript is shown, and in what words."""

from typing import Literal

from clawmini.adapters.platform import Platform, Post, Style, Upload
from clawmini.core import limits, text
from clawmini.service.talk.transcript import Line

Placement = Literal["channel", "activity", "nowhere"]

KINDS = ("subagent", "command", "system", "tool", "policy", "subagent_status", "legacy_log")

_OPENING_CHARACTERS = 600


def placement(line: Line, filters: dict[str, bool]) -> Placement:
    """Cards are not for this to decide: no filter hides one."""
    role, of_subagent = line["role"], bool(line.get("subagentId"))
    choice = filters.get(role)
    if of_subagent and choice is None:
        choice = filters.get("subagent")
    if not of_subagent and "requestId" not in line and "agent" in (role, line.get("displayRole")):
        return "channel"
    if choice is not None and (of_subagent or role != "user"):
        return "channel" if choice else "nowhere"
    if role == "command":
        return "nowhere"
    return "activity" if of_subagent or role == "tool" or "requestId" in line else "nowhere"


def described(line: Line) -> str:
    """A line that is not the agent's own word, with what it is in front."""
    content, role = str(line.get("content") or ""), line["role"]
    if role == "tool":
        content = f"{line['name']}: {content}"
    elif role == "command":
        content = "\n".join(filter(None, [f"$ {line['command']}", line["stdout"].strip(), line["stderr"].strip()]))
    elif role == "subagent_status":
        content = line["status"]
    return f"[subagent {text.shorten(line['subagentId'], 12)}] {content}" if line.get("subagentId") else content


def preview(line: Line, most: int) -> str:
    return text.shorten(text.harmless(" ".join(described(line)[: 4 * most].split())), most)


def posts_of(platform: Platform, said: str, style: Style) -> list[Post]:
    """Something very long becomes a file, below its opening."""
    said = said if style == "markdown" else text.harmless(said)
    if not said.strip():
        return []
    pieces = platform.split(said, style)
    if len(pieces) <= limits.PIECES_OF_A_REPLY:
        return [Post(piece, style) for piece in pieces]
    opening = platform.split(text.shorten(said.lstrip(), _OPENING_CHARACTERS), style)[0]
    return [Post(opening, style, file=Upload("reply.md" if style == "markdown" else "message.txt", said.encode()))]


def posts_of_line(platform: Platform, line: Line) -> list[Post]:
    is_prose = line["role"] == "agent" or ("jobId" in line and line.get("event") == "router")
    return posts_of(platform, described(line), "markdown" if is_prose else "literal")
