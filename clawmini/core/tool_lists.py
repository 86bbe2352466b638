"""The lists in force for an integration: those that were written, and what the log and its real tools add to them."""

import difflib
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core.decision import Decision
from clawmini.core.guard import Finding
from clawmini.core.tools import StarterKind, Tool, first_match, starter_list

NEW_TOOL = "new tool"
STARTER = "starter deny list"

_LIKENESS_OF_A_SLIP = 0.85


class Known(Struct, frozen=True):
    """What the log holds of one integration. `starter` is the starter list that was last applied."""

    server: str
    tools: tuple[str, ...]
    swapped: bool = False
    starter: tuple[str, ...] = ()
    is_waived: bool = False


class Integrations(Struct, frozen=True):
    known: dict[str, Known] = {}


def evolve_integrations(state: Integrations, record: e.Record) -> Integrations:
    event = record.event
    if not isinstance(event, e.IntegrationEvent):
        return state
    others = dict(state.known)
    known = others.pop(event.integration, Known("", ()))
    match event:
        case e.ToolsKnown():
            starter = known.starter if event.server == known.server else ()
            known = Known(event.server, event.tools, event.swapped, starter, known.is_waived)
        case e.StarterListApplied():
            known = replace(known, starter=event.tools)
        case e.DenyListWaived():
            known = replace(known, is_waived=True)
        case _:
            return Integrations(others)
    return Integrations({**others, event.integration: known})


class Setup(Struct, frozen=True):
    """An integration as it is now. `tools` is None for a backend's connector whose tools nobody has named."""

    key: str
    server: str
    tools: tuple[Tool, ...] | None
    denied: tuple[str, ...] | None
    asked: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    kind: StarterKind | None = None
    is_delegated: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.tools or ())

    def stale(self, patterns: Iterable[str]) -> list[str]:
        """Those that name no real tool."""
        names = self.names
        return [] if self.tools is None else [it for it in patterns if not any(first_match([it], n) for n in names)]

    def denies_something(self, patterns: Sequence[str]) -> bool:
        return len(self.stale(patterns)) < len(patterns)


class Lists(Struct, frozen=True, rename="camel", omit_defaults=True):
    """`new` has the tools that came after the user last looked. `slips` has the tool that a stale pattern nearly names.

    This is the form in which a decision's rules are kept.
    """

    denied_tools: tuple[str, ...] = ()
    ask_tools: tuple[str, ...] = ()
    sensitive_tools: tuple[str, ...] = ()
    starter: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    slips: dict[str, str] = {}

    def meant(self, patterns: Iterable[str]) -> list[str]:
        return [self.slips.get(pattern, pattern) for pattern in patterns]

    @property
    def denied(self) -> list[str]:
        """Every pattern that denies."""
        return list(dict.fromkeys([*self.meant(self.denied_tools), *self.starter]))

    def findings(self, tool: str) -> list[Finding]:
        found = []
        if pattern := first_match(self.meant(self.denied_tools), tool):
            found.append(Finding("deny", f"deniedTools: {pattern}"))
        if tool in self.starter:
            found.append(Finding("deny", STARTER))
        if pattern := first_match(self.meant(self.ask_tools), tool):
            found.append(Finding("ask", f"askTools: {pattern}"))
        return [*found, Finding("ask", NEW_TOOL)] if tool in self.new else found

    def is_sensitive(self, tool: str) -> bool:
        return bool(first_match(self.meant(self.sensitive_tools), tool))


def _starter_in_force(setup: Setup, known: Known) -> tuple[str, ...]:
    if setup.denied is None:
        is_due = (setup.is_delegated or known.swapped) and not known.is_waived
    elif not setup.denied:
        is_due = not known.is_waived
    else:  # After a swap to a connector whose tools are not known, nothing shows that the old names still deny.
        is_due = not setup.denies_something(setup.denied) or (known.swapped and setup.tools is None)
    return starter_list(setup.kind, setup.tools) if is_due else ()


def meet(log: Decision[Integrations], setup: Setup) -> Lists:
    """Note a first sight, a swap, and a starter list that comes into force, and give the lists that then hold."""
    before = log.state.known.get(setup.key)
    if before is None:
        log.emit(e.ToolsKnown(setup.key, setup.server, setup.names))
    elif before.server != setup.server:
        log.emit(e.ToolsKnown(setup.key, setup.server, before.tools, swapped=True))
    known = log.state.known[setup.key]
    starter = _starter_in_force(setup, known)
    if starter and starter != known.starter:
        went_stale = known.swapped or bool(before and setup.denied)
        log.emit(e.StarterListApplied(setup.key, "backend_swap_stale" if went_stale else "first_delegated", starter))
    names, denied = setup.names, setup.denied or ()
    slips = {
        pattern: near
        for pattern in setup.stale([*denied, *setup.asked, *setup.sensitive])
        for near in difflib.get_close_matches(pattern, names, n=1, cutoff=_LIKENESS_OF_A_SLIP)
    }
    new = tuple(name for name in names if name not in known.tools)
    return Lists(denied, setup.asked, setup.sensitive, starter, new, slips)
