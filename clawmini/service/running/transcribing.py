"""Turning a message's voice notes into text, with the user's `transcribe` command, where the agent itself runs."""

import asyncio
import dataclasses
import posixpath

from clawmini.agents import plans
from clawmini.core import limits, text
from clawmini.core.content import File, Text
from clawmini.core.events import VoiceTranscribed
from clawmini.core.streams import chat_stream
from clawmini.service import once
from clawmini.service.running import runs
from clawmini.service.running.stage import Stage

_COMPLAINT_BYTES = 500


async def transcripts(stage: Stage, command: str, notes: tuple[File, ...]) -> str:
    """What to add to the agent's message. A note that fails is told to the chat, and the agent still has its file."""
    runtime, turn, found = stage.runtime, stage.caller.turn, []
    for number, note in enumerate(notes):
        name = posixpath.basename(note.path)
        copy = stage.run.folder / f"voice-{number}{posixpath.splitext(name)[1]}"
        await asyncio.to_thread(copy.write_bytes, await asyncio.to_thread(runtime.blobs.get, note.digest))
        above = {**stage.above, "CLAW_AUDIO_FILE": f"{stage.shown.inside(stage.caller.agent)}/{copy.name}"}
        plan = next(plans.distinct(stage.caller.agent.file))
        ended = await dataclasses.replace(stage, above=above).execute(plan, command, copy)
        if ended.how not in ("exited", "unstarted"):  # The turn is over.
            break
        if heard := ended.stdout.text(limits.OUTPUT_IN_LOG_BYTES).strip() if ended.succeeded else "":
            found.append(f"\n\nThe voice note {name} says:\n{heard}")
            said = heard
        else:
            how = "printed nothing" if ended.succeeded else ended.describe()
            complaint = text.harmless(ended.stderr.text(_COMPLAINT_BYTES).strip())
            said = f"The voice note was not transcribed: the `transcribe` command {how}. {complaint}".strip()
        await _record(stage, VoiceTranscribed(turn.id, turn.session, failed=not heard), Text(said))
    return "".join(found)


async def _record(stage: Stage, event: VoiceTranscribed, content: Text) -> None:
    runtime, stream = stage.runtime, chat_stream(stage.caller.chat)
    await runs.persistently(
        once.deciding(runtime.journal, stream, runtime.actor, lambda chat: chat.emit(event, content, cause=event.turn))
    )
