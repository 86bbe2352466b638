"""An agent with no model: a to-do list. The message comes on stdin, and what it prints is the reply."""

import os
import sys
from pathlib import Path

from clawmini_lite import Client, Error

LIST = Path("todo.txt")
HELP = "I know: add TEXT, done NUMBER, list, remind LENGTH TEXT, export."


def answer(message: str) -> str:
    tasks = LIST.read_text().splitlines()
    source = os.environ["CLAW_MESSAGE_SOURCE"]
    if source == "job":
        return numbered(tasks) or "NO_REPLY_NECESSARY"
    if source != "user":  # Such as a request's outcome. Those are not the user's words, so they are only shown.
        return message

    match message.split():
        case ["add", *words] if words:
            tasks.append(" ".join(words))
        case ["done", number] if number.isdecimal() and 1 <= int(number) <= len(tasks):
            del tasks[int(number) - 1]
        case ["list"]:
            pass
        case ["remind", length, *words] if words:
            job = Client().add_job({"id": "reminder", "schedule": {"at": length}, "reply": " ".join(words)})
            return f"I will remind you at {job['nextRun']}."
        case ["export"]:
            Client().request("promote-file", ["{{list}}"], files={"list": str(LIST)})
            return "I have asked to copy the list to your shared folder."
        case _:
            return HELP
    LIST.write_text("".join(f"{task}\n" for task in tasks))
    return numbered(tasks) or "Nothing is left to do."


def numbered(tasks: list[str]) -> str:
    return "\n".join(f"{number}. {task}" for number, task in enumerate(tasks, 1))


LIST.touch()
try:
    print(answer(sys.stdin.read()))
except Error as refusal:
    print(refusal)
