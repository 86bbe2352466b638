"""A message's attachments, from the platform into the staging folder."""

import asyncio
import contextlib
import itertools
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from clawmini.adapters.kit.ledger import Ledger
from clawmini.adapters.kit.troubles import back_off
from clawmini.adapters.platform import Attachment, Passing, Trouble
from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.sandbox.files import Confined

_TRIES = 4
_DOWNLOAD_SECONDS = 4 * limits.ADAPTER_CALL_SECONDS


@dataclass
class Staged:
    """`voice` are those of the `files` that are voice notes. `complaints` tell the user of what was left out."""

    files: list[str] = field(default_factory=list)
    voice: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)


async def _fetched(attachment: Attachment, most: int) -> bytes:
    if attachment.size > most:
        raise TooLarge
    for wait in itertools.islice(back_off(), _TRIES - 1):
        try:
            return await asyncio.wait_for(attachment.fetch(most), _DOWNLOAD_SECONDS)
        except Passing as trouble:
            await asyncio.sleep(trouble.wait or wait)
    return await asyncio.wait_for(attachment.fetch(most), _DOWNLOAD_SECONDS)


@contextlib.asynccontextmanager
async def staged(ledger: Ledger, attachments: tuple[Attachment, ...]) -> AsyncIterator[Staged]:
    """An adapter hears one message at a time, so its folder holds only these, or what a crash has left."""
    workspace, most, found = ledger.runtime.workspace, ledger.settings.attachment_bytes, Staged()
    folder = f"inbox-{ledger.settings.name}"
    if len(attachments) > limits.ATTACHMENTS:
        found.complaints.append(f"Only the first {limits.ATTACHMENTS} files were taken. Send the rest again.")
    try:
        for attachment in attachments[: limits.ATTACHMENTS]:
            name = text.safe_file_name(attachment.name)
            try:
                data = await _fetched(attachment, most)
                workspace.staging.mkdir(exist_ok=True)
                path = f"{folder}/{ledger.runtime.clock()}-{name}"
                path = await asyncio.to_thread(Confined(workspace.staging).add, path, data)
            except TooLarge:
                found.complaints.append(f"{name} is over the limit of {text.size(most)}, so it was left out.")
            except (Trouble, Refused, OSError) as error:
                found.complaints.append(f"{name} was left out. {str(error) or 'Its download took too long.'}")
            else:
                found.files.append(workspace.relative(workspace.staging / path))
                found.voice += found.files[-1:] if attachment.is_voice else []
        yield found
    finally:
        if attachments:
            shutil.rmtree(workspace.staging / folder, ignore_errors=True)
