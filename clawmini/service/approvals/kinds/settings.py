"""A proposal to change a settings file."""

import asyncio
import time
from pathlib import Path

from clawmini.config import amending, integrations
from clawmini.config.atomic import one_change_at_a_time, write_atomically
from clawmini.config.validation import did_you_mean
from clawmini.core import limits, text
from clawmini.core.card_layout import INDENT, behind_a_bar, field
from clawmini.core.content import Proposal
from clawmini.core.errors import Conflict, NotFound, Refused, TooLarge
from clawmini.core.events import RequestOpened
from clawmini.core.state import Request
from clawmini.sandbox.secrets import Secrets
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Ending, Kind
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime

_FILES = ("settings", "sandbox", "policies", "permissions", "integrations", "agent")


def file_named(runtime: Runtime, agent_id: str, name: str) -> Path:
    workspace, name = runtime.workspace, name.removesuffix(".json")
    if name not in _FILES:
        raise NotFound(f"There is no settings file {name[:80]!r}. {did_you_mean(name[:80], _FILES)}")
    if name != "agent":
        return workspace.folder / f"{name}.json"
    if not workspace.agent_file(agent_id).parent.is_dir():
        raise NotFound(f"The agent {agent_id} has no file of its own. Change `defaultAgent` in `settings`.")
    return workspace.agent_file(agent_id)


def _amended(runtime: Runtime, path: Path, edits: tuple[str, ...], before: str | None) -> amending.Amendment:
    """No refusal from here gives away a value of the file."""
    secrets = known_secrets(runtime, runtime.settings.current())
    try:
        amendment = amending.amend(path, edits)
        secrets = Secrets([*secrets.values, *amending.private_values(amendment.old.data)])
        if before not in (None, amending.digest(amendment.old)):
            raise Conflict(f"{runtime.workspace.relative(path)} has changed since that was proposed. Propose it again.")
        if not amendment.difference:
            raise Refused("That would change nothing: the settings say so already.")
        amending.check(runtime.workspace, path, amendment)
    except Refused as refusal:
        raise type(refusal)(secrets.redact(str(refusal))) from None
    return amendment


def pin(runtime: Runtime, path: Path, edits: list[str], reason: str, earlier: Proposal | None = None) -> Proposal:
    """This waits for the disk."""
    secrets, written = known_secrets(runtime, runtime.settings.current()), "\n".join([*edits, reason])
    if not edits:
        raise Refused("There is no change to make. Give one, such as `add network.allowedDomains example.com`.")
    if len(edits) > limits.PROPOSAL_CHANGES or len(written.encode(errors="replace")) > limits.PROPOSAL_BYTES:
        most = f"{limits.PROPOSAL_CHANGES} changes and {text.size(limits.PROPOSAL_BYTES)}"
        raise TooLarge(f"A proposal may have {most}. Make several.")
    if secrets.redact(written) != written:
        raise Refused("That holds a configured secret, which may not enter the log. Leave it out.")
    old, new, difference = _amended(runtime, path, tuple(edits), earlier.before if earlier else None)
    changes = (f"the changes are now: {'; '.join(map(text.visible, edits))}",) if earlier else ()
    digests = amending.digest(old), amending.digest(new)
    return Proposal(
        runtime.workspace.relative(path), tuple(edits), *digests, secrets.redact(difference), reason, changes
    )


def _apply(runtime: Runtime, proposal: Proposal, deadline: float) -> bool:
    """False if it was held up, and wrote nothing. The event loop may be waiting for the lock, so it cannot be asked."""
    try:
        with one_change_at_a_time(runtime.workspace.folder):
            new = _amended(runtime, runtime.workspace.root / proposal.file, proposal.edits, proposal.before).new
            if amending.digest(new) != proposal.after:
                raise Conflict("The result would differ from what was shown. Propose it again.")
            if time.monotonic() > deadline:
                return False
            write_atomically(new.path, new.text.encode())
            return True
    except OSError as error:
        raise Refused(f"{proposal.file} cannot be written ({error.strerror}).") from None


def _is_for_integrations(runtime: Runtime, proposal: Proposal) -> bool:
    return runtime.workspace.root / proposal.file == runtime.workspace.integrations_file


def _patterns(entry: integrations.IntegrationEntry) -> list[str]:
    return [*(entry.denied_tools or ()), *entry.ask_tools, *entry.sensitive_tools]


async def _check_tool_names(runtime: Runtime, proposal: Proposal) -> None:
    """Only for a server that the user has set up: one that an agent names must not start before the yes."""
    from clawmini.service.tools import gateway

    path = runtime.workspace.integrations_file
    amendment = await asyncio.to_thread(_amended, runtime, path, proposal.edits, proposal.before)
    in_force = runtime.settings.current().integrations
    for key, entry in integrations.entries_in(amendment.new).items():
        old = in_force.get(key)
        if old is None or old.without_lists() != entry.without_lists():
            continue
        if added := [pattern for pattern in _patterns(entry) if pattern not in _patterns(old)]:
            setup = (await gateway.view(runtime, key, for_listing=True)).setup
            for pattern in setup.stale(added):
                raise Refused(f"{key} has no tool {pattern!r}. {did_you_mean(pattern.rstrip('*'), setup.names)}")


class Settings(Kind[Proposal]):
    content = Proposal

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Proposal, *, whole: bool) -> list[str]:
        lines = [cards.title(filed, f"to change {pinned.file}")]
        lines += [field("It says", text.visible(pinned.reason))] if pinned.reason else []
        lines += [field("Change", text.visible(edit)) for edit in pinned.edits]
        lines += ["Difference:", *behind_a_bar(pinned.difference)]
        if _is_for_integrations(runtime, pinned):
            lines.append(field("Warning", "A tool on no list runs freely. A new or changed server runs outside"))
            lines.append(INDENT + "the sandbox, and the names in its lists have not been checked.")
        return lines

    async def check(self, runtime: Runtime, pinned: Proposal) -> None:
        if _is_for_integrations(runtime, pinned):
            await _check_tool_names(runtime, pinned)

    def words(self, filed: RequestOpened, pinned: Proposal) -> list[str]:
        return list(pinned.edits)

    def edit(
        self, runtime: Runtime, filed: RequestOpened, pinned: Proposal, args: list[str] | None, files: dict[str, bytes]
    ) -> Proposal | None:
        if files:
            raise Refused(f"Request {filed.request} has no files. Give each change with --arg.")
        if args is None or tuple(args) == pinned.edits:
            return None
        return pin(runtime, runtime.workspace.root / pinned.file, args, pinned.reason, pinned)

    async def run(
        self, runtime: Runtime, request: Request, pinned: Proposal, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        while not stop.done():
            deadline = time.monotonic() + limits.HEARTBEAT_SECONDS
            await confirm()
            if await asyncio.to_thread(_apply, runtime, pinned, deadline):
                return Ending.saying(f"{pinned.file} is changed.")
        raise Refused("It was stopped first. Ask again.")


KIND = Settings()
