"""What is worth showing, and in which words, on a screen and in a pipe alike."""

import re
from collections import deque
from typing import Any

from clawmini.core import text
from clawmini_cli.terminal.conversation import Line, is_answer

CARD_EDGE = "┃"
LEAVING = ("/exit", "/quit")

_ARGUMENTS_IN_A_NOTE = 200
_TOOL_CALL_IN_A_NOTE = 70
_TELLING_ARGUMENTS = ("command", "cmd", "url", "query", "pattern", "file_path", "filePath", "path", "description")
_OUTCOMES_REMEMBERED = 100


def unconfined_warning(state: dict[str, Any]) -> str:
    if state["confined"] is not False:
        return ""
    return (
        f"Warning: the agent {state['agent']} is unconfined. With no sandbox it has all of your rights, "
        "and can approve its own requests."
    )


def sandbox_off_warning(state: dict[str, Any]) -> str:
    if not (state["sandboxIsOff"] and state["confined"]) or state.get("askMode"):
        return ""
    return "The sandbox is off for this session: /sandbox on puts it back."


def ask_mode_note(state: dict[str, Any]) -> str:
    return "Ask mode: the agent changes nothing. /implement or /ask off ends it." if state.get("askMode") else ""


def things_to_try(state: dict[str, Any]) -> list[tuple[str, str]]:
    """Pairs of a sentence, and what to type."""
    if state["template"] != "shell" and state.get("persona"):
        asks = ", and asks you before it reaches outside its sandbox" if state["confined"] else ""
        introduction = f"Your assistant keeps notes from one session to the next{asks}. Try:"
        return [(introduction, "What do you know about me, and what can you do for me?")]
    if state["template"] != "shell":
        return [("Type a message, or list the commands:", "/help")]
    place = " in its sandbox" if state["confined"] else ""
    ideas = [(f"This agent runs what you type as a shell command{place}. Try:", "cat hello.txt")]
    if "promote-file" in state["policies"]:
        request = "clawmini-lite request promote-file --file f=hello.txt -- {{f}}"
        ideas.append(("Then have it ask you to copy that file out:", request))
    return ideas


def shell_output_note(line: Line) -> str:
    """The output itself was on the screen as it came."""
    if ran := re.search(r"^\$ (.*?)\nExit Code: (-?\d+)$", line["content"], re.MULTILINE | re.DOTALL):
        command = text.shorten(text.visible(ran[1]), _TOOL_CALL_IN_A_NOTE)
        return f"Sent to the agent: the output of `{command}`, with exit code {ran[2]}."
    return "Sent to the agent: the output of a command."


def policy_call(line: Line) -> str:
    return text.shorten(text.command_line([line["commandName"], *line["args"]]), _ARGUMENTS_IN_A_NOTE)


def _tool_call(line: Line) -> str:
    """The tool, and the argument that says most about what it did."""
    payload = line.get("payload")
    if isinstance(payload, dict):
        payload = next((payload[key] for key in _TELLING_ARGUMENTS if isinstance(payload.get(key), str)), None)
    subject = f": {' '.join(payload[:1000].split())}" if isinstance(payload, str) and payload.strip() else ""
    return text.shorten(text.visible(line["name"] + subject), _TOOL_CALL_IN_A_NOTE)


def side_note(line: Line) -> str:
    """One line for a step on the way to a reply, or nothing if the reply will say it all."""
    if line["role"] == "tool":
        return f"Used {_tool_call(line)}"
    if line["role"] == "policy":
        if line["status"] != "approved":  # An imported card, which can no longer be answered.
            return f"Asked to run: {policy_call(line)}"
        return f"Ran without asking, as its policy allows: {policy_call(line)}"
    return str(line["content"] if "retryAttemptIndex" in line else line.get("summary", ""))


class Echoes:
    """An agent that is told how a request or a command ended often just prints that, which the user has seen."""

    def __init__(self) -> None:
        self._shown: deque[set[str]] = deque(maxlen=_OUTCOMES_REMEMBERED)

    def is_echo(self, line: Line) -> bool:
        said = line["content"].strip()
        if line["role"] == "user" and not said.startswith("/"):
            self._shown.clear()
            self._shown.extend([{said}] if line.get("isShellOutput") else [])
        elif is_answer(line):
            self._shown.append({said, (line.get("action") or {}).get("stdout", "").strip()})
        elif line["role"] == "agent" and said and not line.get("files"):
            for forms in self._shown:
                if said in forms:
                    self._shown.remove(forms)
                    return True
        return False
