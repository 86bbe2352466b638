"""An event in one line, without its content. The functions follow the modules of core/events.

A new kind needs no words here: without any, it is shown by its name and fields.
"""

import re

import msgspec

from clawmini.core import events as e
from clawmini.core import text
from clawmini.core.budgets import MEASURES
from clawmini.core.usage_wording import amount

_LIST_CHARACTERS = 100
_LASTING = {"session": " for the session", "timed": " for a time", "always": " for good"}
_WISHES = {
    "tool": "call {}",
    "command": "run a command",
    "staged": "run a command on the host",
    "commit": "make a commit",
    "read": "read {}",
    "settings": "change the file {}",
    "erasure": "erase events",
    "budget": "raise today's budget",
}
_CREDENTIALS = {"link": "login link", "session": "browser session", "token": "token"}
_VERDICTS = {"allow": "allowed", "ask": "held for an answer", "stage": "handed to the user", "deny": "DENIED"}
_LEFT_TO_JSON = ("type", "rules", "worker", "expiresAt", "digest", "subagent")
_WORD = re.compile(r"[A-Z][a-z]*")


def _spans(ranges: tuple[tuple[int, int], ...]) -> str:
    listed = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in ranges)
    return text.shorten(listed, _LIST_CHARACTERS)


def _told(amounts: e.Amounts) -> str:
    return " and ".join(amount(it, value) for it in MEASURES if (value := getattr(amounts, it)))


def _of_a_turn(event: e.Event) -> str | None:
    match event:
        case e.TurnQueued():
            source = "" if event.source == "user" else f" ({event.source})"
            return f"turn {event.turn} queued for {event.agent}{source}"
        case e.TurnStarted():
            return f"turn {event.turn} started in {event.directory} ({event.environment})"
        case e.TurnDropped() if event.reason == "delivered":
            return f"turn {event.turn} handed to the running turn"
        case e.TurnDropped():
            return f"turn {event.turn} taken off the queue ({event.reason})"
        case e.TurnDelayed():
            return f"turn {event.turn} tries again in {text.duration(event.delay_ms / 1000)}"
        case e.StopRequested():
            return f"turn {event.turn} is to be {event.reason}"
        case e.TurnEnded():
            code = f" with exit code {event.exit_code}" if event.exit_code else ""
            return f"turn {event.turn} {event.outcome.replace('_', ' ')}{code}"
        case e.TurnHeld():
            awaited = "the end of quiet hours" if event.reason == "quiet" else "its agent's budget"
            return f"turn {event.turn} waits for {awaited}"
        case e.DirectoryTaken():
            return f"directory taken by the chat {event.chat}"
    return None


def _within_a_turn(event: e.Event) -> str | None:
    match event:
        case e.AgentReplied():
            return f"reply in turn {event.turn}"
        case e.ToolUsed():
            return f"tool used in turn {event.turn}"
        case e.ToolCallEnded():
            ending = "ended, and its outcome is unknown" if event.outcome == "unknown" else event.outcome
            return f"{event.tool} of {event.integration} {ending}"
        case e.ToolReturned():
            return f"tool returned in turn {event.turn}"
        case e.GuardDecided():
            return f"{event.subject} {_VERDICTS[event.action]} in turn {event.turn} ({event.rule})"
        case e.ConnectionDecided():
            return f"connection to {event.destination} {'allowed' if event.allowed else 'REFUSED'} ({event.rule})"
        case e.ConnectionsRepeated():
            return f"turn {event.turn} repeated {text.count(sum(count for _, count in event.repeats), 'connection')}"
    return None


def _of_a_chat(event: e.Event) -> str | None:
    match event:
        case e.MessageReceived():
            return f"message for {event.agent}"
        case e.NoticePosted():
            return "notice"
        case e.SettingsWarned():
            return "problem in the settings" if event.digest else "the settings are well again"
        case e.SessionStarted():
            return f"new session {event.session} for {event.agent}"
        case e.AskModeSwitched():
            return f"ask mode turned {'on' if event.on else 'off'}"
        case e.SandboxSwitched():
            return f"sandbox turned {'on' if event.on else 'OFF'} for {event.agent}, in session {event.session}"
        case e.BrowserSwitched():
            return f"browser turned {'on' if event.on else 'off'} for {event.agent}, in session {event.session}"
        case e.GrantsRevoked() if event.grants:
            return f"{event.agent} lost the grant {', '.join(event.grants)}"
        case e.GrantsRevoked():
            return f"{event.agent} may no longer reach {', '.join(event.destinations)}"
        case e.CaptureSwitched():
            return f"capture of the next request turned {'on' if event.on else 'off'}"
        case e.CaptureEnded():
            return f"{'request' if event.saved else 'nothing'} captured in turn {event.turn}"
    return None


def _of_a_request(event: e.Event) -> str | None:
    if not isinstance(event, e.RequestEvent):
        return None
    subject = f"request {event.request}"
    match event:
        case e.RequestOpened() if event.destinations:
            return f"{subject} to reach {', '.join(event.destinations)}"
        case e.RequestOpened():
            return f"{subject} to {_WISHES.get(event.kind, 'run {}').format(event.name)}"
        case e.RequestEdited():
            return f"{subject} edited"
        case e.RequestApproved() if event.rule != "ask":
            return f"{subject} approved unasked, by {event.rule}"
        case e.RequestApproved():
            return f"{subject} approved{_LASTING.get(event.scope or '', '')}"
        case e.RequestRejected():
            return f"{subject} rejected"
        case e.RequestExpired():
            return f"{subject} expired"
        case e.RequestCancelled():
            return f"{subject} cancelled ({event.reason.replace('_', ' ')})"
        case e.ActionStarted():
            return f"{subject} began to run"
        case e.ActionEnded() if event.outcome == "unknown":
            return f"{subject} ended, and its outcome is unknown"
        case e.ActionEnded():
            return f"{subject} {event.outcome}" + (f" with exit code {event.exit_code}" if event.exit_code else "")
    return None


def _of_a_subagent(event: e.Event) -> str | None:
    match event:
        case e.SubagentSpawned():
            return f"spawned by {event.owner}, as {event.profile or event.agent}"
        case e.SubagentPrompted():
            return f"prompted by turn {event.turn}"
        case e.SubagentEnded():
            return event.outcome
        case e.SubagentDeleted():
            return f"subagent {event.id} deleted"
    return None


def _of_a_job(event: e.Event) -> str | None:
    match event:
        case e.JobAdded():
            return f"job {event.job} added ({event.schedule.kind} {event.schedule.value})"
        case e.JobFired():
            return f"job {event.job} {'run by hand' if event.slot is None else 'fired'}"
        case e.JobMissed():
            return f"job {event.job} missed {text.count(event.count, 'run')} ({event.reason})"
        case e.JobPaused():
            return f"job {event.job} paused ({event.reason})"
        case e.JobResumed():
            return f"job {event.job} resumed"
        case e.JobRemoved():
            return f"job {event.job} removed"
    return None


def _of_an_adapter(event: e.Event) -> str | None:
    match event:
        case e.MessageHeard():
            return f"message {event.message} heard in channel {event.channel}" + (
                f", stored as {event.stored}" if event.stored else ""
            )
        case e.DeliveryStarted():
            return f"sending piece {event.piece + 1} of {event.source} to channel {event.channel}"
        case e.DeliveryEnded():
            return f"piece {event.piece + 1} of {event.source} to channel {event.channel}: {event.outcome}"
        case e.CardUpdated():
            return f"card of request {event.request} {'closed' if event.closed else 'updated'}"
    return None


def _of_an_observer(event: e.Event) -> str | None:
    match event:
        case e.ReminderPosted():
            return f"reminder of an event in {event.observer}"
        case e.Observed():
            return f"{event.observer} observed {event.kind}"
    return None


def _of_an_integration(event: e.Event) -> str | None:
    match event:
        case e.ToolsKnown():
            server = "another server, and " if event.swapped else ""
            return f"{event.integration} has {server}{text.count(len(event.tools), 'known tool')}"
        case e.StarterListApplied():
            denied = text.shorten(", ".join(event.tools), _LIST_CHARACTERS)
            return f"starter deny list applied to {event.integration} ({event.trigger}): {denied}"
        case e.DenyListWaived():
            return f"confirmed that NO tool of {event.integration} is denied"
        case e.IntegrationRemoved():
            return f"integration {event.integration} removed"
    return None


def _of_spending(event: e.Event) -> str | None:
    match event:
        case e.UsageRecorded():
            cost = "" if event.usage.cost is None else f", ${event.usage.cost:.4f}"
            tokens = f"{event.usage.input_tokens:,} tokens in and {event.usage.output_tokens:,} out"
            delegated = f", delegated for {event.delegated}" if event.delegated else ""
            return f"turn {event.turn} used {tokens} ({event.model or event.driver}{cost}){delegated}"
        case e.WindowsReported():
            return f"{event.driver} reported its subscription's windows in turn {event.turn}"
        case e.BudgetCharged():
            return f"budget of {event.agent} charged {_told(event.amounts)} for turn {event.turn} of {event.chat}"
        case e.BudgetWarned():
            return f"warned about the budget of {event.agent} ({event.about.replace('_', ' ')})"
        case e.BudgetReached():
            return f"budget of {event.agent} used up: request {event.request} offers to raise it"
        case e.BudgetRaised():
            return f"budget of {event.agent} raised to {_told(event.limits)} for {event.day}"
    return None


def _of_the_workspace(event: e.Event) -> str | None:
    match event:
        case e.CredentialIssued():
            return f"{'read-only ' if event.read_only else ''}{_CREDENTIALS[event.kind]} {event.id} issued"
        case e.CredentialRevoked():
            return f"{_CREDENTIALS[event.kind]} {event.id} {'revoked' if event.reason == 'asked' else event.reason}"
        case e.SettingsChanged():
            change = "changed" if event.before and event.after else "added" if event.after else "removed"
            return f"{event.file} {change}"
        case e.LossAccepted():
            return f"accepted the loss of events: {_spans(event.ranges)}"
        case e.ContentErased():
            return f"ERASED the content of events: {_spans(event.ranges)}"
        case e.HealthChanged():
            return f"{event.condition} is {'FAILING' if event.failing else 'well again'}"
    return None


def _of_a_copy(event: e.Event) -> str | None:
    match event:
        case e.LineImported():
            return f"imported {event.role} line"
        case e.BackupStarted():
            return "nightly backup started"
        case e.BackupEnded() if not event.succeeded:
            return "nightly backup FAILED"
        case e.BackupEnded():
            gaps = f", {text.count(event.incomplete, 'file')} not whole" if event.incomplete else ""
            pruned = f", {text.count(event.pruned, 'old backup')} removed" if event.pruned else ""
            return f"nightly backup made ({text.count(event.events, 'event')}, {text.size(event.bytes)}{gaps}{pruned})"
        case e.WorkspaceRestored():
            return "RESTORED from a backup"
        case e.TranscriptImported():
            return f"imported the old transcript up to {text.size(event.bytes)}"
        case e.ItemImported():
            return f"imported an old {event.kind}" + ("" if event.kind == "request" else f", {event.key}")
    return None


def _by_its_fields(event: e.Event) -> str:
    name = " ".join(_WORD.findall(type(event).__name__)).lower()
    fields = ((key, value) for key, value in msgspec.to_builtins(event).items() if key not in _LEFT_TO_JSON)
    plain = (
        f"{key} {value if isinstance(value, str) else msgspec.json.encode(value).decode()}" for key, value in fields
    )
    listed = text.shorten(", ".join(plain), 2 * _LIST_CHARACTERS)
    return f"{name} ({listed})" if listed else name


_CONCERNS = (
    _of_a_turn,
    _within_a_turn,
    _of_a_chat,
    _of_a_request,
    _of_a_subagent,
    _of_a_job,
    _of_an_adapter,
    _of_an_observer,
    _of_an_integration,
    _of_spending,
    _of_the_workspace,
    _of_a_copy,
)


def headline(record: e.Record) -> str:
    event, subagent = record.event, getattr(record.event, "subagent", None)
    words = next(filter(None, (word(event) for word in _CONCERNS)), None) or _by_its_fields(event)
    return text.visible(f"subagent {subagent.id}: {words}" if isinstance(subagent, e.SubagentRef) else words)
