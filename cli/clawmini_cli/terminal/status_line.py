"""The facts about a chat that the banner and the status line show."""

from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size

from clawmini.core import text

_BETWEEN = " · "
_MOST_ROWS = 2
_LONGEST_NAME = 32


class Fact(NamedTuple):
    """In a narrow window, those of the least `weight` go first."""

    said: str
    weight: int


def _cost(overview: dict[str, Any]) -> str:
    if (cost := overview.get("costToday")) is None:
        return "cost unknown"
    amount = f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"
    return f"{amount}{'+' if overview['costIsPartial'] else ''} today"


def _sandbox(state: dict[str, Any]) -> Fact:
    if state["confined"] is None:
        return Fact("no such agent", 9)
    if not state["confined"]:
        return Fact("no sandbox", 9)
    return Fact("sandbox off", 9) if state["sandboxIsOff"] and not state["askMode"] else Fact("sandbox on", 4)


def facts(state: dict[str, Any], overview: dict[str, Any]) -> list[Fact]:
    model = overview.get("model") or ("default model" if state["driver"] and overview else "")
    branch, queued = overview.get("branch"), len(state["queued"])
    waiting = sum(status == "pending" for status in state["requests"].values())
    found = [
        Fact(text.shorten(state["agent"], _LONGEST_NAME), 6),
        Fact(text.shorten(model, _LONGEST_NAME), 2),
        Fact("ask mode", 7) if state["askMode"] else Fact("work mode", 1),
        _sandbox(state),
        Fact(f"git {text.shorten(branch, _LONGEST_NAME)}" if branch else "", 3),
        Fact(f"{queued} queued", 5 if queued else 0),
        Fact(text.count(waiting, "request"), 8 if waiting else 0),
        Fact(_cost(overview), 3),
    ]
    return [fact for fact in found if fact.said]


def rows(shown: list[Fact], width: int, most: int = _MOST_ROWS) -> list[str]:
    filled: list[str] = []
    for said, _ in shown:
        if filled and cell_len(joined := filled[-1] + _BETWEEN + said) <= width:
            filled[-1] = joined
        else:
            filled.append(said if cell_len(said) <= width else set_cell_size(said, max(0, width - 1)) + "…")
    if len(filled) <= most:
        return filled
    least = min(shown, key=lambda fact: fact.weight)
    return rows([fact for fact in shown if fact is not least], width, most)
