"""Append the chapters that the stored workspace lacks: `python -m tests.formats.extend`."""

import asyncio
import tempfile
from pathlib import Path

from clawmini.service.runtime import Runtime
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from tests.formats import stored
from tests.formats.chapters import CHAPTERS
from tests.support.installation import Installation
from tests.support.redis_server import RedisServer


async def append(workspace, url, chapters):
    identity = load_identity(workspace)
    runtime = Runtime(workspace, identity, Connection.to(url, identity.id), "w1")
    for chapter in chapters:
        await chapter(runtime)
    await runtime.journal.flush()
    count = await runtime.log.feed_head()
    await runtime.redis.close()
    return count


def extend(folder, scratch):
    index = folder / "chapters.txt"
    done = index.read_text().split() if index.exists() else []
    claw, server = Installation(scratch / "workspace").init("none"), RedisServer(scratch / "redis").start()
    claw.env["CLAWMINI_REDIS_URL"] = server.url
    try:
        if done:
            stored.unpack(folder, claw.workspace, server.client())
        count = asyncio.run(append(claw.workspace, server.url, [one for one in CHAPTERS if one.__name__ not in done]))
        stored.pack(folder, claw.workspace, server.client())
        index.write_text("".join(f"{chapter.__name__}\n" for chapter in CHAPTERS))
        claw.serve("api")
        printed = folder / "audit-log.jsonl"
        known = printed.read_text().splitlines(keepends=True) if done else []
        now = claw.run("audit", "log", "--json").stdout.splitlines(keepends=True)
        printed.write_text("".join([*known, *now[len(known) : count]]))
    finally:
        claw.close()
        server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        extend(stored.VERSION_1, Path(scratch_folder))
