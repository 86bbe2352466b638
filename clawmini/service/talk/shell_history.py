"""The shell commands of a chat as they end, for a shell's history: those that CLIs report, and staged ones."""

import contextlib
import re
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, NamedTuple

from clawmini.agents import tool_calls
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Action, ToolCall, ToolResult
from clawmini.core.errors import Refused
from clawmini.core.request_kinds import KINDS
from clawmini.core.streams import chat_stream
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry
from clawmini.store.log import Lost

# Claude Code, pi and Gemini CLI have it only in the words of a result.
_STATUS = re.compile(r"\AExit code (\d{1,3})$|^Command exited with code:? (\d{1,3})\Z", re.MULTILINE)
_SUCCEEDS_WHATEVER_THE_STATUS = "run_shell_command"
_KEYS_FOR_A_RUNNING_SHELL = "write_stdin"


class _Begun(NamedTuple):
    command: str
    directory: Path
    time: int


def _exit_code(result: ToolResult) -> int | None:
    if result.exit_code is not None:
        return result.exit_code
    if not result.failed and result.name != _SUCCEEDS_WHATEVER_THE_STATUS:
        return 0
    if found := _STATUS.search(result.output.strip()):
        return int(found[1] or found[2])
    return 1 if result.failed else None


def _item(entry: Entry, begun: _Begun, exit_code: int | None, agent: str | None) -> dict[str, Any]:
    return {
        "id": str(entry.record.seq),
        "command": begun.command,
        "directory": str(begun.directory),
        "exitCode": exit_code,
        "milliseconds": max(0, entry.record.time - begun.time),
        "agentId": agent,
    }


class _Pairing:
    """Calls may run side by side, so a result finds its own by the CLI's id."""

    def __init__(self, runtime: Runtime, agents: dict[int, str]) -> None:
        self._runtime = runtime
        self._agents = agents
        self._open: dict[tuple[int, str], _Begun] = {}
        self._actions: dict[str, int] = {}

    def _begin(self, entry: Entry, turn: int) -> None:
        call = self._runtime.log.content(entry, ToolCall)
        if not call.id or call.name == _KEYS_FOR_A_RUNNING_SHELL or len(self._open) >= limits.AGENT_POSTS:
            return
        home = self._runtime.settings.current().agent(self._agents[turn]).directory
        for cli in tool_calls.shells_named(call.name)[:1]:
            if command := tool_calls.shell_command(cli, tool_calls.ToolCall(call.name, call.payload, str(home))):
                self._open[turn, call.id] = _Begun(command.text, Path(command.directory), entry.record.time)

    async def take(self, entry: Entry) -> list[dict[str, Any]]:
        log = self._runtime.log
        match event := entry.record.event:
            case e.TurnQueued():
                self._agents[event.turn] = event.agent
            case e.ToolUsed() if event.turn in self._agents:
                self._begin(entry, event.turn)
            case e.ToolReturned():
                result = log.content(entry, ToolResult)
                if begun := self._open.pop((event.turn, result.id), None):
                    return [_item(entry, begun, _exit_code(result), self._agents[event.turn])]
            case e.TurnEnded() | e.TurnDropped():
                agent = self._agents.pop(event.turn, None)
                cut_off = [self._open.pop(key) for key in list(self._open) if key[0] == event.turn]
                return [_item(entry, begun, None, agent) for begun in cut_off]
            case e.ActionStarted():
                self._actions[event.request] = entry.record.time
            case e.ActionEnded():
                began = self._actions.pop(event.request, entry.record.time)
                if KINDS[event.kind].is_command:
                    action = await runs.persistently(lambda: log.content_at(entry.record.stream, event.pinned, Action))
                    directory = self._runtime.workspace.root / (action.directory or "")
                    return [_item(entry, _Begun(action.args[0], directory, began), event.exit_code, None)]
        return []


async def follow(runtime: Runtime, chat_id: str, after: int) -> AsyncGenerator[dict[str, Any], None]:
    """Those that begin after an event, for ever. The user's own have no `agentId`."""
    stream = chat_stream(chat_id)
    chat = await runs.persistently(lambda: runtime.journal.state(stream))
    pairing = _Pairing(runtime, {turn.id: turn.agent for turn in chat.turns.values()})
    async for entry in runtime.journal.follow(stream.name, after):
        with contextlib.suppress(Lost, Refused):
            for item in await pairing.take(entry):
                yield item
