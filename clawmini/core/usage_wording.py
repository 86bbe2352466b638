"""Usage and budgets in words, for `/usage`, `clawmini usage` and the cards. What is unknown never reads as zero."""

from collections.abc import Sequence
from typing import Any

from clawmini.core import text

Json = dict[str, Any]

GROUPINGS = ("day", "agent", "model", "kind")
UNKNOWN = "unknown"
_WINDOWS = {"five_hour": "five-hour", "seven_day": "weekly"}
_COLUMNS = ("Runs", "Tokens in", "Cached", "Tokens out", "Cost")


def dollars(value: float) -> str:
    return "under $0.0001" if 0 < value < 0.0001 else f"${value:,.4f}" if 0 < value < 0.01 else f"${value:,.2f}"


def amount(measure: str, value: float) -> str:
    return dollars(value) if measure == "cost" else text.count(int(value), measure.removesuffix("s"))


def share(measure: str, spent: float, limit: float) -> str:
    return f"{dollars(spent) if measure == 'cost' else f'{spent:,}'} of {amount(measure, limit)}"


def cost(tally: Json) -> str:
    if tally["cost"] is None:
        return UNKNOWN
    return ("at least " if tally["runsWithoutCost"] else "") + dollars(tally["cost"])


def _tokens(tally: Json, key: str) -> str:
    return UNKNOWN if tally[key] is None else f"{tally[key]:,}" + ("+" if tally["runsWithoutTokens"] else "")


def _cells(tally: Json) -> list[str]:
    tokens = (_tokens(tally, key) for key in ("inputTokens", "cachedTokens", "outputTokens"))
    return [f"{tally['runs']:,}", *tokens, cost(tally)]


def _in_a_line(tally: Json) -> str:
    runs, read, _, written, price = _cells(tally)
    tokens = "tokens unknown" if read == UNKNOWN else f"{read} tokens in, {written} out"
    return f"{runs} run{'s' * (runs != '1')}, {tokens}, cost {price}"


def _moment(timestamp: str) -> str:
    """It is in the user's zone already."""
    return timestamp[:16].replace("T", " ")


def window_name(name: str) -> str:
    for key, words in _WINDOWS.items():
        name = name.replace(key, words)
    return name.replace("_", " ")


def what_remains(window: Json) -> str:
    if window["hasReset"]:
        return f"unknown since its reset at {_moment(window['resetsAt'])}"
    left = "how much is left is unknown" if window["remaining"] is None else f"{window['remaining']:.0%} left"
    resets = f", resets {_moment(window['resetsAt'])}" if window["resetsAt"] else ""
    return f"{left}{resets} (as of {_moment(window['reportedAt'])})"


def standing(budget: Json) -> str:
    parts = []
    for measure, limit in budget["limits"].items():
        if limit is not None:
            spent = budget["spent"][measure]
            parts.append(f"{UNKNOWN} of {amount(measure, limit)}" if spent is None else share(measure, spent, limit))
    remarks = ["raised for today"] * budget["raised"] + ["used up, so messages wait"] * budget["reached"]
    return ", ".join(parts) + (f" ({'; '.join(remarks)})" if remarks else "")


def _groups(report: Json, groupings: Sequence[str]) -> dict[str, list[Json]]:
    if report["from"] == report["to"]:  # The one day is the total.
        groupings = [name for name in groupings if name != "day"] or groupings
    groups = {f"By {name}": report[f"by{name.title()}"] for name in groupings}
    return {heading: rows for heading, rows in {**groups, "Delegated": report["delegated"]}.items() if rows}


def _tables(groups: dict[str, list[Json]]) -> list[str]:
    tables = [
        [[heading, *_COLUMNS], *([text.visible(row["name"]), *_cells(row)] for row in rows)]
        for heading, rows in groups.items()
    ]
    widths = [max(map(len, column)) for column in zip(*(row for table in tables for row in table), strict=True)]
    return [
        "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table)
        for table in tables
    ]


def _listing(heading: str, items: list[tuple[str, str]]) -> list[str]:
    return ["\n".join([f"{heading}:", *(f"- {text.visible(name)}: {said}" for name, said in items)])] if items else []


def in_words(report: Json, groupings: Sequence[str] = GROUPINGS, *, as_tables: bool) -> str:
    """A chat gets lists, because not every door lines up columns."""
    first, last, total = report["from"], report["to"], report["total"]
    span = f"today, {last}" if first == last else f"from {first} to {last}"
    parts = [f"Usage {span} ({report['timezone']}): {_in_a_line(total) if total['runs'] else 'no runs'}."]
    groups = _groups(report, groupings)
    if as_tables:
        parts += _tables(groups)
    else:
        for heading, rows in groups.items():
            parts += _listing(heading, [(row["name"], _in_a_line(row)) for row in rows])
    if total["runsWithoutCost"]:
        untold = total["runsWithoutTokens"]
        tokens = f", and no tokens for {untold:,}" if untold else ""
        parts.append(f"The backend reported no cost for {text.count(total['runsWithoutCost'], 'run')}{tokens}.")
    parts += _listing("Budgets today", [(budget["agent"], standing(budget)) for budget in report["budgets"]])
    windows = [
        (f"{it['agent']} ({it['driver']}), {window_name(it['name'])}", what_remains(it)) for it in report["windows"]
    ]
    parts += _listing("Subscriptions", windows) or ["Subscriptions: unknown. No backend has reported a window."]
    return "\n\n".join(parts)
