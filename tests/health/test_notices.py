"""The monitor on a real Redis, with a clock of the test's own."""

import asyncio
import shutil

import pytest
from aiohttp import web

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Text
from clawmini.core.errors import Damaged
from clawmini.core.roles import ALL_ROLES
from clawmini.core.streams import SYSTEM, adapter_stream
from clawmini.service.backups.nightly import digest_of_plan
from clawmini.service.monitoring import status
from clawmini.service.monitoring.health import Monitor
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from clawmini.store.roster import Report
from tests.support.redis_server import RedisServer

NOON = 1_800_014_400_000  # In UTC.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no").start()
    yield server
    server.kill()


class Scene:
    def __init__(self, claw, server):
        self.claw, self.now, self.roles, self.readers_keep_up = claw, NOON, list(ALL_ROLES), True
        identity = load_identity(claw.workspace)
        self.copies = [
            Runtime(claw.workspace, identity, Connection.to(server.url, identity.id), name, lambda: self.now)
            for name in ("first", "second")
        ]
        self.runtime = self.copies[0]
        self.monitors = [Monitor(runtime) for runtime in self.copies]

    async def look(self, after=5):
        self.now += after * 1000
        for runtime in self.copies:
            await runtime.roster.report(Report(runtime.worker, 1, "host", self.roles, self.now))
        await self.runtime.views.catch_up()
        if self.readers_keep_up:
            await self.runtime.roster.save_position("dispatcher", await self.runtime.log.feed_head(), b"[]")
        await asyncio.gather(*(monitor.look() for monitor in self.monitors))

    async def adapter(self, name, *events, said="Cause."):
        self.claw.write(f".clawmini/adapters/{name}/config.json", {"botToken": "a-token", "authorizedUserId": 1})
        for event in events:
            await self.runtime.journal.decide(
                adapter_stream(name), self.runtime.actor, lambda stream, event=event: stream.emit(event, Text(said))
            )

    async def told_through(self, name):
        entries = await self.runtime.log.page(adapter_stream(name).name, 1)
        return [self.runtime.log.content(x, Text).text for x in entries if isinstance(x.record.event, e.NoticeQueued)]

    async def told_in_chat(self):
        return [line["content"] for line in await transcript.tail(self.runtime, "main", 0, None, None)]


@pytest.fixture
async def scene(stopped, server):
    scene = Scene(stopped, server)
    yield scene
    for runtime in scene.copies:
        await runtime.redis.close()


async def test_a_failed_adapter_is_told_once_through_the_other_and_so_is_its_recovery(scene):
    await scene.adapter("telegram", e.AdapterStarted("first"), e.AdapterConnected())
    await scene.adapter("discord", e.AdapterStarted("first"), e.AdapterFailed(permanent=True), said="Wrong token.")
    for _ in range(3):
        await scene.look()
    await scene.adapter("discord", e.AdapterStarted("first"))
    await scene.look()
    [failure] = await scene.told_through("telegram")
    assert "Discord is down. Wrong token." in failure

    await scene.adapter("discord", e.AdapterConnected())
    await scene.look()
    await scene.look()

    both = [*await scene.told_through("telegram"), *await scene.told_through("discord")]
    assert both == [failure, "Discord is no longer down."]
    assert await scene.told_in_chat() == []


async def test_a_missing_role_is_told_only_once_that_has_lasted(scene):
    scene.roles.remove("turns")
    await scene.look()
    await scene.look()
    assert await scene.told_in_chat() == []

    await scene.look(after=limits.FAILURE_BEFORE_NOTICE_SECONDS)
    scene.roles.append("turns")
    await scene.look()

    assert await scene.told_in_chat() == [
        "No process has the role turns. Start one with `clawmini serve --only turns`.",
        "The role turns is running again.",
    ]


async def test_a_reader_that_stands_still_behind_the_feed_has_stalled(scene):
    scene.readers_keep_up = False
    await scene.runtime.journal.decide(SYSTEM, scene.runtime.actor, lambda s: s.emit(e.SettingsChanged("f", "", "1")))
    for after in (5, 5, limits.FAILURE_BEFORE_NOTICE_SECONDS):
        await scene.look(after)

    assert await scene.told_in_chat() == ["The dispatcher has stalled, 1 event behind. See `clawmini logs`."]


async def test_a_stalled_reader_does_not_seem_to_recover_when_another_process_looks(scene):
    scene.readers_keep_up = False
    await scene.runtime.journal.decide(SYSTEM, scene.runtime.actor, lambda s: s.emit(e.SettingsChanged("f", "", "1")))
    for after in (5, 5, limits.FAILURE_BEFORE_NOTICE_SECONDS):
        await scene.look(after)

    scene.monitors = [Monitor(scene.runtime)]
    await scene.look()

    assert len(await scene.told_in_chat()) == 1


async def test_a_notice_does_not_go_to_direct_messages_that_refuse_it(scene):
    dropped = e.DeliveryEnded(1, "chat:main/1", 0, "7", "dropped", last=True)
    await scene.adapter("discord", e.AdapterStarted("first"), e.AdapterConnected(), dropped, said="Blocked.")
    await scene.look()

    [notice] = await scene.told_in_chat()
    assert "Blocked." in notice
    assert await scene.told_through("discord") == []


async def test_damage_to_the_stream_that_records_backups_is_told(scene):
    scene.claw.configure(backup={"to": "backups"})
    await scene.runtime.journal.decide(SYSTEM, scene.runtime.actor, lambda s: s.emit(e.SettingsChanged("f", "", "1")))
    await scene.runtime.redis.call("XADD", scene.runtime.redis.key("system"), "2-0", "event", "{}")
    with pytest.raises(Damaged):
        await scene.runtime.journal.state(SYSTEM)
    await scene.look()

    [notice] = await scene.told_in_chat()
    assert "The log is damaged" in notice


async def test_status_has_an_overdue_backup_and_a_skipped_event(scene):
    scene.claw.configure(backup={"to": "backups"})
    runtime, plan = scene.runtime, digest_of_plan(scene.runtime.settings.current().file.backup)
    await runtime.journal.decide(SYSTEM, runtime.actor, lambda s: s.emit(e.BackupStarted(plan)))
    await runtime.journal.decide(SYSTEM, runtime.actor, lambda s: s.emit(e.BackupEnded(False), Text("No room.")))
    await scene.adapter("discord", e.DeliveryEnded(1, "chat:main/7", 0, "", "skipped", last=True))

    warnings = "\n".join((await status.status(runtime)).warnings)

    assert "backup is overdue. No room." in warnings
    assert "could not show the event chat:main/7" in warnings


@pytest.mark.parametrize(
    ("is_removed", "days", "starts_afresh"), [(True, 60, True), (True, 0, False), (False, 60, False)]
)
async def test_only_an_adapter_that_was_long_removed_forgets_what_it_missed(scene, is_removed, days, starts_afresh):
    await scene.adapter("discord", e.AdapterStarted("first"), e.PositionReached(1), e.MessageHeard("7", "100"))
    if is_removed:
        scene.claw.workspace.adapter_file("discord").unlink()
    await scene.look()
    scene.now += days * 86_400_000
    await scene.adapter("discord", e.AdapterStarted("first"))

    adapter = await scene.runtime.journal.state(adapter_stream("discord"))

    expected = (None, {}, scene.now) if starts_afresh else (1, {"7": "100"}, NOON)
    assert (adapter.position, adapter.marks, adapter.began_at) == expected


async def test_low_disk_does_not_flap_at_its_edge(scene, monkeypatch):
    usage = shutil.disk_usage(scene.claw.root)
    for share in (0.99, 1.01, 0.99, 2):
        monkeypatch.setattr(
            shutil, "disk_usage", lambda _, s=share: usage._replace(free=int(limits.LOW_DISK_BYTES * s))
        )
        await scene.look()

    failure, recovery = await scene.told_in_chat()
    assert "only 495 MiB free" in failure
    assert recovery == "The disk has room again."


async def test_damage_found_at_night_is_told_in_the_morning(scene):
    scene.claw.configure(timezone="UTC", quietHours="11:00-13:00")
    await scene.runtime.log.mark_damaged("system", "event system/3: missing")
    await scene.look()
    assert await scene.told_in_chat() == []

    await scene.look(after=3600)

    [notice] = await scene.told_in_chat()
    assert "event system/3: missing" in notice


async def test_each_damaged_stream_is_told_but_many_are_no_flood(scene):
    for stream in ("chat:one", "chat:two"):
        await scene.runtime.log.mark_damaged(stream, f"event {stream}/3: missing")
        await scene.look()
    await scene.runtime.log.unmark("chat:one")
    await scene.look()
    first, second, recovery = await scene.told_in_chat()
    assert ("chat:one/3" in first, "chat:two/3" in second, "sound again in chat:one" in recovery) == (True,) * 3

    for number in range(30):
        await scene.runtime.log.mark_damaged(f"chat:a{number}", "missing")
    await scene.look()
    await scene.look()
    assert ["31 streams" in notice for notice in (await scene.told_in_chat())[3:]] == [True] * 4


async def test_the_outside_monitor_is_pinged_each_minute_but_only_while_all_is_well(scene):
    pings = []

    async def ping(request):
        pings.append(request.path)
        return web.Response()

    runner = web.ServerRunner(web.Server(ping))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    scene.claw.configure(healthcheckUrl=f"http://127.0.0.1:{runner.addresses[0][1]}/ping")
    for after in (5, 5, 60):
        await scene.look(after)
    assert pings == ["/ping"] * 2

    scene.roles.remove("policies")
    await scene.look(after=60)

    await runner.cleanup()
    assert len(pings) == 2
