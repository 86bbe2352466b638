import asyncio

from clawmini.web import work


async def test_of_work_that_is_started_twice_at_once_only_the_latest_goes_on(monkeypatch):
    monkeypatch.setattr(work, "_latest", {})

    def start():
        return work.start("pair", "", "", lambda _: asyncio.Event().wait())

    started = [await start(), *await asyncio.gather(start(), start())]
    assert [one for one in started if one.is_running] == [work.latest("pair")]
    work.latest("pair").task.cancel()
