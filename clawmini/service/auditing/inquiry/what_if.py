"""Trying other rules on the past: which requests, connections, tool calls and commands would have gone differently."""

import contextlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec

from clawmini.config import documents
from clawmini.config.drafts import settings_with
from clawmini.config.settings import Settings
from clawmini.config.workspace import Workspace
from clawmini.core.content import Action
from clawmini.core.errors import NotFound, Refused, SettingsError
from clawmini.core.events import GuardDecided, RequestOpened, ToolUsed, TurnEnded
from clawmini.core.state import Chat, evolve
from clawmini.core.streams import INTEGRATIONS, chat_of, chat_stream, is_chat
from clawmini.core.what_if_wording import then_and_now
from clawmini.service.auditing.inquiry.guard_judges import GUARD_JUDGES, bare
from clawmini.service.auditing.inquiry.judges import ALLOWED, JUDGES, UNASKED, UNKNOWN, Case, Lacking, Ruling, Trial
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry, Flaw

_LOOK_AHEAD = 50


class Draft(msgspec.Struct, forbid_unknown_fields=True):
    """A settings file. The end of its `name` says whether it is JSON or YAML."""

    name: str
    text: str


class Question(msgspec.Struct, forbid_unknown_fields=True):
    """`limit` bounds each list of the answer, and 0 lifts that."""

    policies: Draft | None = None
    sandbox: Draft | None = None
    permissions: Draft | None = None
    integrations: Draft | None = None
    chat: str | None = None
    since: str | None = None
    until: str | None = None
    limit: int = 1000


class Difference(msgspec.Struct, rename="camel"):
    """Like connections are listed once, at the first, with their `count`. `answer` is what became of a request."""

    event: str
    time: str
    chat_id: str
    agent: str
    kind: str
    subject: str
    before: str
    after: str
    note: str
    count: int = 1
    request: str | None = None
    args: list[str] | None = None
    answer: str | None = None

    @property
    def in_words(self) -> str:
        return then_and_now(self.before, self.answer, self.after, self.note)


class Findings(msgspec.Struct, rename="camel"):
    """`rejected_but_unasked` is what the user said no to, and would now go ahead. `unknown` lacks a fact."""

    judged: dict[str, int] = {}
    rejected_but_unasked: list[Difference] = []
    different: list[Difference] = []
    unknown: list[Difference] = []
    not_listed: int = 0
    unreadable: int = 0


def files(workspace: Workspace) -> dict[str, Path]:
    """By the names that a question has for them."""
    return {
        "policies": workspace.policies_file,
        "sandbox": workspace.sandbox_file,
        "permissions": workspace.permissions_file,
        "integrations": workspace.integrations_file,
    }


def _settings_with(workspace: Workspace, drafts: dict[Path, Draft]) -> Settings:
    parsed = {place: documents.parse(Path(draft.name), draft.text) for place, draft in drafts.items()}
    settings = settings_with(workspace, parsed)
    if fatal := [problem.message for problem in settings.problems if problem.fatal]:
        raise SettingsError("\n".join(fatal))
    return settings


class WhatIf:
    """Made by `prepare`. `total` is what its progress counts up to."""

    def __init__(self, reading: Reading, trial: Trial, files: set[str], span: tuple[int, int], limit: int) -> None:
        self.total = span[1] - span[0]
        self._reading = reading
        self._trial = trial
        self._judges = [judge for judge in (*JUDGES, *GUARD_JUDGES) if judge.file in files]
        self._span = span
        self._limit = limit
        self._findings = Findings()
        self._judged: Counter[str] = Counter()
        self._listed: dict[tuple[object, ...], Difference] = {}
        self._commands: dict[tuple[str, int], list[tuple[Entry, Case]]] = {}

    async def _add_request(self, difference: Difference, entry: Entry, filed: RequestOpened) -> None:
        difference.request = filed.request
        with contextlib.suppress(NotFound):
            request = await self._reading.request(filed.request, entry.record.stream)
            edited = request.pinned != request.opened
            approved = request.answered_by and request.status != "rejected"
            difference.answer = "edited" if edited else "approved" if approved else request.status
        if filed.kind == "policy":
            with contextlib.suppress(NotFound):
                difference.args = list(self._reading.runtime.log.content(entry, Action).args)

    async def _request_after(self, entry: Entry, pinned: bytes) -> RequestOpened | None:
        """The request that a verdict of the guard led to. Other calls of the turn may lie between the two."""
        record, decided = entry.record, entry.record.event
        assert isinstance(decided, GuardDecided)
        for later in await self._reading.runtime.log.page(record.stream, record.seq + 1, record.seq + _LOOK_AHEAD):
            if isinstance(later, Entry) and isinstance(filed := later.record.event, RequestOpened):
                content = msgspec.json.encode(self._reading.content(later)[0])
                is_for_it = filed.rules == decided.rules and pinned in content
                if filed.turn == decided.turn and (is_for_it or (filed.kind, filed.name) == ("read", decided.reads)):
                    return filed
        return None

    async def _hear(self, entry: Entry, case: Case) -> None:
        self._judged[case.kind] += 1
        try:
            ruling = case.again()
        except Lacking as lacking:
            ruling = Ruling(UNKNOWN, str(lacking))
        if ruling.outcome == case.before and not ruling.note:
            return
        record, findings = entry.record, self._findings
        filed = record.event if isinstance(record.event, RequestOpened) else None
        if case.pinned:
            filed = await self._request_after(entry, case.pinned)
        key = (record.stream, filed and filed.request, *case[:4], *ruling)
        if key in self._listed:
            self._listed[key].count += 1
            return
        place = record.id, local_time(record.time, self._reading.zone), chat_of(record.stream), case.agent
        difference = Difference(*place, case.kind, case.subject, case.before, ruling.outcome, ruling.note)
        if filed:
            await self._add_request(difference, entry, filed)
        if ruling.was_rejected or (difference.answer == "rejected" and ruling.outcome in (UNASKED, ALLOWED)):
            listed = findings.rejected_but_unasked
        else:
            listed = findings.unknown if ruling.outcome == UNKNOWN else findings.different
        if 0 < self._limit <= len(listed):
            findings.not_listed += 1
        else:
            listed.append(self._listed.setdefault(key, difference))

    async def _take(self, entry: Entry, case: Case) -> None:
        """A CLI's report of a command comes before or after the guard's verdict, so it waits for its turn's end."""
        event = entry.record.event
        if case.kind == "command" and isinstance(event, ToolUsed | GuardDecided):
            self._commands.setdefault((entry.record.stream, event.turn), []).append((entry, case))
        if not isinstance(event, ToolUsed):
            await self._hear(entry, case)

    async def _hear_unruled(self, stream: str, turn: int) -> None:
        commands = self._commands.pop((stream, turn), [])
        ruled = {bare(case.subject) for entry, case in commands if isinstance(entry.record.event, GuardDecided)}
        for entry, case in commands:
            if isinstance(entry.record.event, ToolUsed) and bare(case.subject) not in ruled:
                await self._hear(entry, case)

    async def run(self, progress: Callable[[int], None]) -> Findings:
        chats: dict[str, Chat] = {}
        history, judged = self._reading.runtime.history, tuple(judge.event for judge in self._judges)
        async for number, entry in self._reading.read(*self._span):
            progress(number - self._span[0])
            if isinstance(entry, Flaw):
                self._findings.unreadable += entry.last - entry.first + 1
            elif is_chat(stream := entry.record.stream):
                chat = chats.get(stream) or await history.state_at(chat_stream(chat_of(stream)), entry.record.seq - 1)
                for judge in self._judges if isinstance(entry.record.event, judged) else ():
                    for case in judge.cases(self._trial, chat, entry):
                        await self._take(entry, case)
                if isinstance(entry.record.event, TurnEnded):
                    await self._hear_unruled(stream, entry.record.event.turn)
                chats[stream] = evolve(chat, entry.record)
        for unended in list(self._commands):
            await self._hear_unruled(*unended)
        self._findings.judged = dict(self._judged)
        return self._findings


async def prepare(runtime: Runtime, question: Question) -> WhatIf:
    """Load the files as the server would, were they in place, and refuse what it would refuse."""
    workspace = runtime.workspace
    given = {name: (place, draft) for name, place in files(workspace).items() if (draft := getattr(question, name))}
    if not given:
        raise Refused("There are no rules to try. Give a file for policies, sandbox, permissions or integrations.")
    trial = Trial(runtime, _settings_with(workspace, dict(given.values())), await runtime.journal.state(INTEGRATIONS))
    reading = await Reading.of(runtime, question.chat)
    return WhatIf(reading, trial, set(given), await reading.between(question.since, question.until), question.limit)
