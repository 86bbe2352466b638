"""A worker is silent for so long that its run is closed. It must start nothing then, and leave nothing running."""

import contextlib
import os
import subprocess
import time
import types
from pathlib import Path

import pytest

from clawmini.core import chats, limits, requests, turns
from clawmini.core.content import Action, Message, Result
from clawmini.core.events import Actor, MessageReceived
from clawmini.service.approvals import actions
from clawmini.service.approvals.kinds import policy
from clawmini.service.running import attempts, claims, runs
from clawmini.service.running import turns as turn_service
from clawmini_workers.reaper import Reaper
from tests.store.story import MAIN, USER, approve, ask, claim
from tests.support.installation import Installation
from tests.support.processes import eventually


async def reap(runtime):
    reaper = Reaper(runtime, {"main": await runtime.journal.state(MAIN)})
    for _ in range(2):
        await reaper.tick(limits.SILENCE_SECONDS)


@pytest.fixture
def hold_up(monkeypatch):
    """Have a step between the claim and the start last until the run is reaped."""

    def patch(module, name, reaper):
        monkeypatch.setattr(runs, "settle", lambda _: None)  # The watch on the claim has not woken yet either.
        step = getattr(module, name)

        async def slow(*arguments):
            await reap(reaper)
            later = time.monotonic() + limits.SILENCE_SECONDS
            monkeypatch.setattr(claims, "time", types.SimpleNamespace(monotonic=lambda: later))
            return await step(*arguments)

        monkeypatch.setattr(module, name, slow)

    return patch


async def test_an_action_that_was_reported_as_unknown_does_not_start_afterwards(store, hold_up, monkeypatch):
    runtime, started = store.process(), []
    await ask(runtime)
    await approve(runtime)
    hold_up(actions, "pinned_by", store.process())
    monkeypatch.setattr(actions, "kind_of", started.append)

    await actions.run_action(runtime, "main", "AAAAAA")

    assert (await runtime.journal.state(MAIN)).request("AAAAAA").status == "unknown"
    assert not started


async def test_a_turn_that_was_closed_does_not_start_after_its_successor(store, hold_up, tmp_path):
    workspace, started = Installation(tmp_path / "whole").init("none").workspace, []
    runtime = store.process(workspace)

    def send(chat):
        chats.create(chat)
        turns.enqueue(chat, chat.emit(MessageReceived("main", "default"), Message("true")), "main", "default")

    await runtime.journal.decide(MAIN, USER, send)
    hold_up(turn_service, "_read_prompt", store.process(workspace))

    await turn_service.run_turn(runtime, types.SimpleNamespace(serve=lambda *call: started.append(call)), "main", 2)

    assert (await runtime.journal.state(MAIN)).unfinished.id == 2
    assert not started


async def test_a_turn_that_is_closed_while_it_is_set_up_starts_no_process(store, hold_up, tmp_path):
    installation = Installation(tmp_path / "whole").init("none")
    runtime = store.process(installation.workspace)

    def send(chat):
        chats.create(chat)
        turns.enqueue(chat, chat.emit(MessageReceived("main", "default"), Message("touch ran")), "main", "default")

    await runtime.journal.decide(MAIN, USER, send)
    hold_up(attempts, "until_success", store.process(installation.workspace))
    door = types.SimpleNamespace(serve=lambda *_: contextlib.nullcontext(turn_service.Access("token", None)))

    await turn_service.run_turn(runtime, door, "main", 2)

    assert (await runtime.journal.state(MAIN)).unfinished.id == 2
    assert not (installation.root / "main/ran").exists()


async def test_an_action_that_is_closed_while_it_is_set_up_starts_no_process(store, hold_up, tmp_path, monkeypatch):
    workspace, ran = Installation(tmp_path / "whole").init("none").workspace, tmp_path / "ran"
    runtime = store.process(workspace)
    await ask(runtime)
    await approve(runtime)

    async def pinned_by(*_):
        return Action("touch", (), (str(ran),), "host", "none", None, 60)

    monkeypatch.setattr(actions, "pinned_by", pinned_by)
    hold_up(policy, "_on_host", store.process(workspace))

    await actions.run_action(runtime, "main", "AAAAAA")

    assert (await runtime.journal.state(MAIN)).request("AAAAAA").status == "unknown"
    assert not ran.exists()


@pytest.mark.parametrize(("closer", "code"), [("a reaper elsewhere", -9), ("its own worker", -15)])
async def test_a_reaper_ends_what_is_left_on_its_machine_of_a_run_that_another_has_reaped(store, closer, code):
    worker, here = store.process(), store.process()
    worker.worker = os.urandom(6).hex()
    await ask(worker)
    await approve(worker)
    busy = {"main": (await claim(worker)).state}
    reaper = Reaper(here, busy)
    with subprocess.Popen(["sleep", "100"], env={"CLAW_RUN": f"{worker.worker}/run/"}) as left:
        eventually(Path(f"/proc/{left.pid}/environ").read_bytes)  # That is empty for a moment after its start.
        for _ in range(2):
            await reaper.tick(limits.SILENCE_SECONDS - 1)
        actor = Actor("system", "worker", worker.worker if closer == "its own worker" else "far")
        await here.journal.decide(
            MAIN, actor, lambda chat: requests.end(chat, "AAAAAA", worker.worker, "unknown", Result())
        )
        busy.clear()
        await reaper.tick(1)
        left.terminate()
        assert left.wait(30) == code
