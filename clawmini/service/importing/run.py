"""A whole import, chat by chat. What one file lacks stops nothing but itself."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from clawmini.config import documents
from clawmini.config.adapters import read_channel_map
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core.adapters import Adapter
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.events import FORMAT_VERSION
from clawmini.core.imports import IMPORTER
from clawmini.core.streams import adapter_stream
from clawmini.service.importing import old_files
from clawmini.service.importing.intake import Counts, Intake, Skip, without_path
from clawmini.service.importing.jobs import import_jobs
from clawmini.service.importing.requests import import_requests
from clawmini.service.importing.sessions import import_sessions
from clawmini.service.importing.transcripts import import_transcript
from clawmini.service.runtime import Runtime
from clawmini.service.standalone import standalone
from clawmini.store.blobs import Blobs
from clawmini.store.connection import Connection
from clawmini.store.identity import Identity
from clawmini.store.locks import try_lock
from clawmini.store.mover import Mover

Progress = Callable[[int, int], None]


@contextlib.asynccontextmanager
async def _runtime(workspace: Workspace, say: Callable[[str], None], *, has_log: bool) -> AsyncIterator[Runtime]:
    if has_log:
        async with standalone(workspace, say) as runtime:
            yield runtime
    else:  # The connection is never made.
        yield Runtime(workspace, Identity(FORMAT_VERSION, "", ""), Connection.to(f"unix://{os.devnull}", ""), "import")


async def run_import(
    workspace: Workspace,
    *,
    dry_run: bool,
    say: Callable[[str], None],
    on_skip: Callable[[Skip], None],
    progress: Progress,
) -> Counts:
    SettingsSource(workspace).checked()
    found = old_files.sizes(workspace)
    has_log = not dry_run or (workspace.state / "identity.json").exists()
    async with contextlib.AsyncExitStack() as stack:
        if not dry_run:
            if (lock := try_lock(workspace.run / "import.lock")) is None:
                raise Refused("Another import is under way. Wait for it.")
            stack.callback(os.close, lock)
        runtime = await stack.enter_async_context(_runtime(workspace, say, has_log=has_log))
        if dry_run:
            runtime.blobs = Blobs(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        intake = Intake(runtime, on_skip, dry_run=dry_run, has_log=has_log)
        await _import_chats(intake, found, progress)
        await import_requests(intake)
        with _going_on(intake, workspace.adapter_file("discord").with_name("state.json")):
            await _import_channels(intake)
        if not dry_run and not intake.counts.failed:
            await runtime.journal.flush()
            old_files.remember(workspace, found)
        return intake.counts


@contextlib.contextmanager
def _going_on(intake: Intake, path: Path) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except Refused as refusal:
        intake.fail(path, without_path(refusal, path))


async def _import_chats(intake: Intake, sizes: dict[str, int], progress: Progress) -> None:
    workspace, counts = intake.workspace, intake.counts
    total, done = sum(sizes.values()), 0

    async def advanced(offset: int) -> None:
        if not intake.dry_run:
            await intake.runtime.journal.flush()
            with contextlib.suppress(Refused):  # With no server, nothing else keeps years of lines from filling Redis.
                await Mover(intake.runtime.journal).archive()
        progress(min(done + offset, total), total)

    for folder in sorted(workspace.chats.glob("*")):
        transcript, settings = folder / old_files.TRANSCRIPT, folder / "settings.json"
        if not sizes.keys() & {workspace.relative(transcript), workspace.relative(settings)}:
            continue
        before = (counts.lines, counts.sessions, counts.jobs)
        with _going_on(intake, folder):
            chat_id = check_chat_id(folder.name)
            with _going_on(intake, transcript):
                if os.path.lexists(transcript):
                    await import_transcript(intake, chat_id, transcript, advanced)
            with _going_on(intake, settings):
                document = documents.read(settings)
                written = document.data if document else {}
                await import_sessions(intake, chat_id, written.get("sessions"), transcript)
                await import_jobs(intake, chat_id, written.get("jobs"))
        counts.chats += before != (counts.lines, counts.sessions, counts.jobs)
        done += sizes.get(workspace.relative(transcript), 0)


async def _import_channels(intake: Intake) -> None:
    found, journal = read_channel_map(intake.workspace, "discord"), intake.runtime.journal
    stream = adapter_stream("discord")
    if found is None or found == (await journal.state(stream) if intake.has_log else Adapter()).map_file:
        return

    def rule(adapter: Decision[Adapter]) -> None:
        if adapter.state.map_file != found:
            adapter.emit(found)

    if not intake.dry_run:
        await journal.decide(stream, IMPORTER, rule)
    intake.counts.channels = len(found.channels)
