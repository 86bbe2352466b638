"""Listening to a running CLI, and ending one that has gone silent or stays on after its result."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from clawmini.agents.drivers.reading import Reader, UnknownLine
from clawmini.core import limits, text
from clawmini.sandbox.capture import Lines
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Launch, settle
from clawmini.service.running.reporting import Reporter
from clawmini.service.running.stage import Stage

_MOST_NOTES = 20
_COMPLAINT_CHARACTERS = 4000


class Listener:
    """`cut` says that we ended the process, and `is_silent` that this was for printing nothing."""

    def __init__(self, stage: Stage, reader: Reader, reporter: Reporter, silence: float) -> None:
        self.notes: dict[str, None] = {}
        self.cut = False
        self.is_silent = False
        self._stage = stage
        self._reader = reader
        self._reporter = reporter
        self._silence = silence
        self._loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[None] = self._loop.create_future()
        self._timer = self._loop.call_later(silence, self._time_is_up)
        self._is_in_grace = False
        self._waits_ended = stage.caller.waits_ended

    async def run(self, launch: Launch, stdin: Path) -> Exit:
        run = self._stage.run
        # Its stdout is not kept: all of it is in the events, and a secret may lie there in pieces.
        stdout = Lines(run.folder, run.secrets, self._line, keep=False)
        stderr = Lines(run.folder, run.secrets, self._complaint, keep=True)

        def pass_on(_: object) -> None:
            settle(self._stop)

        run.stop.add_done_callback(pass_on)
        own = run if run.stop.done() else replace(run, stop=self._stop)
        try:
            with Confined(self._stage.caller.agent.directory).folder() as directory:
                ended = await self._stage.runtime.runner.run(launch, own, directory, stdin, (stdout, stderr))
        finally:
            self._timer.cancel()
            run.stop.remove_done_callback(pass_on)
        if self.cut and ended.how == "stopped" and not run.stop.done():
            ended.how = "exited"
        return ended

    def _time_is_up(self) -> None:
        """A CLI that waits for the user's answer, or has since we last looked, is not silent by its own fault."""
        caller = self._stage.caller
        if self._is_in_grace or caller.waits_begun == self._waits_ended:
            self._end()
        else:
            self._waits_ended = caller.waits_ended
            self._end_in(self._silence)

    def _end(self) -> None:
        if not self._stop.done():
            self.cut, self.is_silent = True, not self._reader.is_over
            settle(self._stop)

    def _note(self, note: str) -> None:
        if len(self.notes) < _MOST_NOTES:
            self.notes[note] = None

    def _shown(self, words: object) -> str:
        return text.visible(text.shorten(self._stage.run.secrets.redact(str(words)), 200))

    def _line(self, line: bytes | None) -> None:
        if line is None:
            self._note(f"Skipped a line of over {text.size(limits.AGENT_LINE_BYTES)}.")
        elif line.strip() and not self._reader.has_given_up:
            self._read(line.decode(errors="replace"))
        if self._reader.has_given_up:
            self._end()
        elif not (self._is_in_grace and self._reader.is_over):  # Chatter after the result does not prolong the grace.
            self._is_in_grace = self._reader.is_over
            self._end_in(limits.RESULT_GRACE_SECONDS if self._is_in_grace else self._reader.patience or self._silence)

    def _end_in(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self._time_is_up)

    def _pass_on(self) -> None:
        reports, self._reader.reports = self._reader.reports, []
        for report in reports:
            self._reporter.take(report)

    def _read(self, line: str) -> None:
        try:
            parsed = _parse(line)
            kind = parsed["type"]
        except (ValueError, LookupError, TypeError, RecursionError):
            self._note(f"Skipped a line that is not an event: {self._shown(line)}")
            self._reader.read_complaint(line[:_COMPLAINT_CHARACTERS])
            return
        try:
            try:
                self._reader.read(parsed)
            finally:
                self._pass_on()
        except UnknownLine:
            self._note(f"Skipped a line of the unknown type {self._shown(kind)}.")
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            self._note(f"Skipped a line of the type {self._shown(kind)}, whose shape is not known.")

    def _complaint(self, line: bytes | None) -> None:
        if line and not self._reader.has_given_up:
            self._reader.read_complaint(
                self._stage.run.secrets.redact(line.decode(errors="replace"))[:_COMPLAINT_CHARACTERS]
            )
            self._pass_on()
            if self._reader.has_given_up:
                self._end()
            elif self._reader.patience and self._loop.time() + self._reader.patience < self._timer.when():
                self._end_in(self._reader.patience)


def _parse(line: str) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:  # JavaScript cuts text in the middle of a character, which only this parser bears.
        return json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
