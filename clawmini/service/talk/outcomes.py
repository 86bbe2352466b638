"""Putting what happened into words: a request's outcome, and a cut in some output."""

import asyncio

import msgspec

from clawmini.config.agents import Agent
from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import Edits, Output, Result, Text
from clawmini.core.errors import Refused
from clawmini.core.request_kinds import LASTING
from clawmini.sandbox.files import Confined
from clawmini.service.runtime import Runtime
from clawmini.service.times import users_time
from clawmini.store.entries import Entry

_CANCELLED = {
    "withdrawn": "the agent withdrew it",
    "chat_deleted": "its chat was deleted",
    "restored": "the workspace was restored from a backup, and it may have run since that was made",
    "log_damaged": "the log was damaged",
    "erased": "what it would run was erased",
    "turn_ended": "the turn that waited for it has ended",
    "subagent_stopped": "its subagent was stopped",
    "needless": "the budget has room again",
    "replaced": "a newer one has taken its place",
}


class Outcome(msgspec.Struct, rename="camel"):
    """How a request ended. `message` says all of it, in the form that agents are given."""

    id: str
    status: str
    verdict: str
    message: str
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    error: str = ""
    edited: bool = False

    def for_people(self) -> str:
        code = f"Exit code {self.exit_code}." if self.exit_code else ""
        return "\n".join(filter(None, [self.verdict, code, self.stdout.strip(), self.stderr.strip()]))


def lasting(runtime: Runtime, scope: e.Scope | None, until: int | None) -> str:
    return f"until {users_time(runtime, until)}" if until else LASTING[scope or "once"]


def cut_note(size: int, shown: int, blob: str | None) -> str:
    """A last line for output of which only `shown` bytes are shown, or nothing if that is all of it."""
    if size <= shown:
        return ""
    kept = "all of it" if size <= limits.OUTPUT_BYTES else f"the first {text.size(limits.OUTPUT_BYTES)}"
    rest = f" `clawmini audit blob {blob}` prints {kept}." if blob else ""
    return f"\n[Output cut: this is the first {text.size(shown)} of {text.size(size)}.{rest}]"


def in_full(output: Output) -> str:
    return output.text + cut_note(output.size, limits.OUTPUT_IN_LOG_BYTES, output.blob)


def _for_agent(runtime: Runtime, agent: Agent, output: Output, file_name: str) -> str:
    if len(output.text) <= limits.INLINE_RESULT_CHARACTERS:
        return output.text
    length = f"The output is {output.size:,} bytes long"
    try:
        data = runtime.blobs.get(output.blob) if output.blob else output.text.encode()
        Confined(agent.directory).write(f"tmp/{file_name}", data)
    except Refused as refusal:
        return (
            f"{output.text[: limits.INLINE_RESULT_CHARACTERS]}\n[{length} and was cut. It was not saved: {refusal}]\n"
        )
    saved = "It is" if len(data) >= output.size else f"It was cut, and the first {text.size(len(data))} are"
    return f"{length}. {saved} in ./tmp/{file_name}\n"


def _element(tag: str, content: str) -> str:
    return f"<{tag}>\n{content.strip()}\n</{tag}>" if content.strip() else f"<{tag}></{tag}>"


async def outcome_of(runtime: Runtime, closing: Entry, reader: Agent | None = None) -> Outcome:
    """With a `reader`, long output is saved in that agent's directory, and a note takes its place."""
    event = closing.record.event
    assert isinstance(event, e.RequestEvent)
    subject = f"Request {event.request}"
    if not isinstance(event, e.ActionEnded):
        if isinstance(event, e.RequestRejected):
            reason = runtime.log.content(closing, Text).text or "No reason was given."
            status, verdict = "rejected", f"{subject} rejected. Reason: {reason}"
        elif isinstance(event, e.RequestApproved):
            status, verdict = (
                "approved",
                f"{subject} approved. That holds {lasting(runtime, event.scope, event.until)}.",
            )
            if resources := [key.removeprefix("read:") for key in event.grants if key.startswith("read:")]:
                verdict += f"\nIt was for reading: {', '.join(resources)}"
        elif isinstance(event, e.RequestCancelled):
            ending = "It will not run now." if event.reason == "restored" else "Nothing ran."
            status, verdict = "cancelled", f"{subject} cancelled, because {_CANCELLED[event.reason]}. {ending}"
        else:
            status, verdict = "expired", f"{subject} expired before it was answered. Nothing ran."
        # The proxy files a request for the network, so its id means nothing to the agent.
        if isinstance(event, e.RequestApproved | e.RequestRejected | e.RequestExpired) and event.destinations:
            verdict += f"\nIt was for network access to: {', '.join(event.destinations)}"
        return Outcome(event.request, status, verdict, verdict)

    result = runtime.log.content(closing, Result)
    action = await runtime.log.content_at(closing.record.stream, event.pinned, Edits)
    remarks = [f"{subject} approved."]
    if action.changes:
        remarks.append(f"The user edited it first: {'; '.join(action.changes)}.")
    if event.outcome == "unknown":
        remarks.append("Outcome unknown: it may or may not have taken effect, and will not be run again.")
    verdict = " ".join(filter(None, [*remarks, result.error]))
    stdout, stderr = in_full(result.stdout), in_full(result.stderr)
    if reader:
        stdout = await asyncio.to_thread(_for_agent, runtime, reader, result.stdout, f"stdout-{event.request}.txt")
        stderr = await asyncio.to_thread(_for_agent, runtime, reader, result.stderr, f"stderr-{event.request}.txt")
    code = "unknown" if event.exit_code is None else event.exit_code
    message = "\n\n".join([verdict, _element("stdout", stdout), _element("stderr", stderr), f"Exit Code: {code}"])
    if event.kind != "policy" and event.exit_code is None:  # It was no process.
        message = "\n\n".join(filter(None, [verdict, stdout, stderr]))
    return Outcome(
        event.request,
        event.outcome,
        verdict,
        message,
        stdout,
        stderr,
        event.exit_code,
        result.error,
        bool(action.changes),
    )
