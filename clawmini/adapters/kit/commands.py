"""The commands that belong to an adapter and never reach a chat: /chat, /agent, /show, /hide, /debug and /help."""

import contextlib
import itertools
import re
from typing import NamedTuple

from clawmini.adapters.kit import showing
from clawmini.adapters.kit.ledger import Ledger
from clawmini.adapters.platform import COMMANDS
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.adapters import Adapter
from clawmini.service.talk import chats, transcript

_COMMAND = re.compile(r"\s*/(chat|agent|show|hide|debug|help)(?:\s+(.*))?", re.DOTALL)
_DEBUG_LINES, _MOST_DEBUG_LINES, _LINES_SEARCHED, _DEBUG_CHARACTERS = 5, 50, 1000, 1500


class Answer(NamedTuple):
    text: str
    event: e.ChannelBound | e.FiltersChanged | None = None


async def answer(ledger: Ledger, adapter: Adapter, channel: str, typed: str) -> Answer | None:
    """None if this is no command of an adapter's."""
    found = _COMMAND.fullmatch(typed)
    if found is None:
        return None
    argument = (found[2] or "").strip()
    match found[1]:
        case "chat":
            return await _bind_chat(ledger, adapter, channel, argument)
        case "agent":
            return await _bind_agent(ledger, channel, argument)
        case "help":
            return Answer(_help(ledger.runtime.settings.expansion_names()))
        case "debug":
            return Answer(await _hidden(ledger, adapter, adapter.chat_in(channel) or ledger.home, argument))
    return _filter(adapter, found[1] == "show", argument.lower().split())


def _help(own: list[str]) -> str:
    """It has no columns, which a phone would break, and in which Telegram's commands cannot be tapped."""
    lines = [f"{f'/{name} {arguments}'.strip()}: {purpose}" for name, (arguments, purpose) in COMMANDS.items()]
    if own:
        lines.append(f"Your own: {', '.join(f'/{name}' for name in own)}")
    return "\n".join(lines)


def _choices(kind: str, given: str, names: list[str]) -> str:
    lead = f"There is no {kind} {given[: limits.NAME_CHARACTERS]!r}. " if given else ""
    return "\n".join([f"{lead}Send /{kind} with one of these:", *(f"- {name}" for name in names)])


async def _bind_chat(ledger: Ledger, adapter: Adapter, channel: str, chat: str) -> Answer:
    known = list(await chats.known(ledger.runtime))
    if chat not in known:
        here = adapter.chat_in(channel)
        return Answer(_choices("chat", chat, [f"{name} (this channel)" if name == here else name for name in known]))
    moved = " It has left the channel that it had." if adapter.channel_of(chat) not in (None, channel) else ""
    return Answer(f"This channel now shows the chat {chat}.{moved}", e.ChannelBound(channel, chat))


async def _bind_agent(ledger: Ledger, channel: str, agent: str) -> Answer:
    runtime = ledger.runtime
    if agent not in (agents := runtime.settings.current().agents):
        return Answer(_choices("agent", agent, sorted(agents)))
    taken, stem = await chats.known(runtime), f"{agent}-{ledger.settings.name}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(1)))
    chat = next(name for name in names if name not in taken)
    await chats.create(runtime, ledger.user(), chat, agent)
    return Answer(f"This channel now shows the new chat {chat}, with the agent {agent}.", e.ChannelBound(channel, chat))


def _filter(adapter: Adapter, shows: bool, names: list[str]) -> Answer:
    kinds = showing.KINDS
    if not names or not set(names) <= {*kinds, "all"}:
        states = {True: "shown", False: "hidden", None: "as by default"}
        listing = [f"- {kind}: {states[adapter.filters.get(kind)]}" for kind in kinds]
        return Answer("\n".join([f"Send /{'show' if shows else 'hide'} with all, or one of these:", *listing]))
    if "all" in names and not shows:
        return Answer("Everything is shown as by default again.", e.FiltersChanged({}))
    chosen = kinds if "all" in names else names
    filters = {**adapter.filters, **dict.fromkeys(chosen, shows)}
    return Answer(f"Now {'showing' if shows else 'hiding'}: {', '.join(chosen)}.", e.FiltersChanged(filters))


async def _hidden(ledger: Ledger, adapter: Adapter, chat: str, argument: str) -> str:
    if argument and not re.fullmatch(r"[1-9][0-9]{0,5}", argument):
        return "Send /debug, or /debug 10 for the last ten hidden messages."
    wanted, searched = min(int(argument or _DEBUG_LINES), _MOST_DEBUG_LINES), 0
    found: list[str] = []
    async with contextlib.aclosing(transcript.newest_first(ledger.runtime, chat)) as lines:
        async for line in lines:
            is_seen = line.get("status") == "pending" or (line["role"] == "user" and not line.get("subagentId"))
            if not is_seen and showing.placement(line, adapter.filters) != "channel":
                found.append(f"[{line['role']}] {showing.described(line)[:_DEBUG_CHARACTERS]}")
            if len(found) == wanted or (searched := searched + 1) == _LINES_SEARCHED:
                break
    return "\n\n".join(reversed(found)) or "Nothing was hidden lately."
