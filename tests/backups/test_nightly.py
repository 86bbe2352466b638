"""The nightly backup, with two schedulers and a clock that the test moves."""

import asyncio
from datetime import datetime

from clawmini.config.timing import instant_of
from clawmini.service.backups.nightly import Nightly, overdue, own_files
from clawmini.service.backups.restoring import verify_backup
from clawmini.service.standalone import standalone


async def test_one_is_made_each_night_and_only_a_good_one_prunes(stopped, tmp_path):
    folder, unmounted = tmp_path / "backups", tmp_path / "unmounted"
    stopped.configure(timezone="Asia/Tokyo")
    assert "An agent can" in stopped.run("backup", "schedule", "--to", "main/backups", code=1).stderr
    stopped.run("backup", "schedule", "--to", folder, "--keep", 1)
    (stranger := folder / "clawmini-0123456789ab-20200101T000000Z.tar.gz").touch()

    async with standalone(stopped.workspace, print) as runtime:
        schedulers = [Nightly(runtime), Nightly(runtime)]

        async def at(moment):
            runtime.clock = runtime.journal._clock = lambda: instant_of(datetime.fromisoformat(f"2030-01-{moment}+09"))
            await asyncio.gather(*(scheduler.look() for scheduler in schedulers))
            return [path.name[-19:-7] for path in own_files(runtime.redis.prefix, folder)]

        assert await at("10T12:00") == await at("11T02:59") == ["0110T030000Z"]
        assert await overdue(runtime) is None
        folder.rename(unmounted)
        await at("11T03:00")
        assert "does not exist" in await overdue(runtime)
        unmounted.rename(folder)
        assert await at("11T03:59") == ["0110T030000Z"]
        assert await at("11T04:00") == ["0110T190000Z"]
        assert await overdue(runtime) is None
        runtime.clock = lambda: instant_of(datetime.fromisoformat("2030-01-12T05:00+09"))
        assert "scheduler" in await overdue(runtime)
        events = [item.record.event async for _, item in runtime.history.read()]
        [newest] = own_files(runtime.redis.prefix, folder)

    assert [getattr(event, "succeeded", None) for event in events] == [None, True, None, False, None, True]
    assert (await verify_backup(newest, None, lambda *_: None)).events == 5
    assert stranger.exists()
    assert stopped.json("backup", "schedule", "--off")["schedule"] is None
