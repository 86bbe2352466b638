"""Open requests. Each is pinned to the policy as it is today, and waits for an answer whatever that policy says."""

import functools
import os
from pathlib import Path, PurePosixPath

import msgspec

from clawmini.config import documents
from clawmini.config.agents import DEFAULT, Agent
from clawmini.config.workspace import FOLDER, Workspace
from clawmini.core import limits, requests, text
from clawmini.core.content import Action, File
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, NotFound, Refused, Unavailable
from clawmini.core.events import ItemImported, RequestOpened
from clawmini.core.state import Chat
from clawmini.sandbox import prefix
from clawmini.sandbox.files import Confined
from clawmini.service.approvals import filing
from clawmini.service.approvals.pinning import Pinner
from clawmini.service.importing import old_files
from clawmini.service.importing.intake import Intake
from clawmini.store.blobs import digest_of
from clawmini.store.log import RequestIdTaken

_SNAPSHOTS = (FOLDER, "tmp", "snapshots")


class _OldRequest(msgspec.Struct, rename="camel"):
    id: str
    command_name: str
    chat_id: str
    agent_id: str
    args: list[str]
    state: str
    created_at: float
    file_mappings: dict[str, str] = {}
    cwd: str | None = None


class _SnapshotPinner(Pinner):
    """The files are those that were copied when the request was made, wherever the workspace lay then."""

    def take(self, path: str) -> File:
        workspace, written = self._runtime.workspace, PurePosixPath(path)
        if written.parent.parts[-3:] != _SNAPSHOTS or ".." in written.parts:
            raise Refused(f"Its file {text.quote(path[:200])} does not lie in {'/'.join(_SNAPSHOTS)}.")
        snapshot = workspace.staging / "snapshots" / written.name
        return self.copy(snapshot, _read(workspace, snapshot, limits.REQUEST_FILE_BYTES))

    def _start(self, directory: str) -> str:
        if directory == "." and not os.path.lexists(self._agent.directory):
            return self._runtime.workspace.relative(self._agent.directory)
        return super()._start(directory)


def _read(workspace: Workspace, path: Path, most: int) -> bytes:
    try:
        return Confined(workspace.folder).read(str(path), most)
    except NotFound:
        raise NotFound(f"Its file {text.quote(workspace.relative(path))} is missing.") from None


def _directory(workspace: Workspace, agent: Agent, old: _OldRequest) -> str:
    """Where it was made from, as a path within the agent's directory. The workspace may have moved since."""
    if not old.cwd:
        return "."
    cwd = Path(os.path.normpath(workspace.root / prefix.host_path(agent.environment, old.cwd)))
    own = agent.directory.relative_to(workspace.root)
    roots = [workspace.root, *(Path(path.rpartition(f"/{FOLDER}/")[0]) for path in old.file_mappings.values())]
    roots += [above for above in reversed(cwd.parents) if own.parts]
    for root in roots:
        if cwd.is_relative_to(root / own):
            return str(cwd.relative_to(root / own))
    if agent.id == DEFAULT and (cwd in roots or not cwd.exists()):  # It worked in the root.
        return "."
    raise Refused(f"It was made from {text.quote(old.cwd[:200])}, which lies outside the agent's directory.")


def _open(event: RequestOpened, action: Action, chat: Decision[Chat], mark: int) -> None:
    requests.check_room(chat.state)
    if chat.state.request(event.request):
        raise RequestIdTaken
    chat.emit(msgspec.structs.replace(event, turn=mark, session=chat.state.session_of(event.agent)), action, cause=mark)


async def _import_request(intake: Intake, old: _OldRequest) -> None:
    runtime, workspace = intake.runtime, intake.workspace
    if not workspace.chat_file(old.chat_id).parent.is_dir() and old.chat_id != DEFAULT:
        raise NotFound(f"Its chat, {old.chat_id!r}, is gone.")
    item = ItemImported("request", digest_of(f"{old.id} {old.created_at:.0f}".encode())[:16])
    if (await intake.state(old.chat_id)).imported.has(item):
        return
    agent = intake.settings.agent(old.agent_id)
    if (policy := agent.policies.get(old.command_name)) is None:
        raise NotFound(f"There is no policy {old.command_name[:80]!r} now. To keep it, add that and import again.")
    pinner = _SnapshotPinner(runtime, agent, intake.secrets)
    action = pinner.pin(policy, "ask", old.args, old.file_mappings, _directory(workspace, agent, old), None)
    in_force = intake.secrets.redact_within(msgspec.to_builtins(agent.policies))
    rules, expires_at = filing.store_rules(runtime, {"policies": in_force}), int(policy.expires_after * 1000)
    if not intake.dry_run:
        agent.directory.mkdir(parents=True, exist_ok=True)
    while True:
        new_id = filing.new_id()
        event = RequestOpened(
            new_id, "policy", policy.name, agent.id, "", 0, runtime.clock() + expires_at, "ask", rules
        )
        try:
            is_new = await intake.once(old.chat_id, item, functools.partial(_open, event, action))
        except RequestIdTaken:
            continue
        intake.counts.requests += is_new
        if is_new and not intake.dry_run:
            intake.counts.notes.append(f"Request {old.id[:20]} is now {new_id}, and waits in the chat {old.chat_id}.")
        return


async def import_requests(intake: Intake) -> None:
    for path in old_files.request_files(intake.workspace):
        try:
            old = msgspec.json.decode(documents.decode(_read(intake.workspace, path, limits.MIB)), type=_OldRequest)
            if old.state != "Pending":
                raise Refused("It has been answered.")
            await _import_request(intake, old)
        except (msgspec.DecodeError, RecursionError) as error:
            intake.skip(path, f"it is not a request ({error}).")
        except Damaged as damage:
            intake.fail(path, str(damage))
        except Unavailable:
            raise
        except Refused as refusal:
            intake.skip(path, f"the request is left out. {refusal}")
