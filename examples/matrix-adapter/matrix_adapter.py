"""A clawmini adapter for one Matrix room, on the user API. See docs/own-adapter.md."""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp

SERVER, TOKEN, ROOM, USER = (os.environ[f"MATRIX_{name}"] for name in ("SERVER", "TOKEN", "ROOM", "USER"))
CHAT = f"http://clawmini/api/chats/{os.environ.get('CLAWMINI_CHAT', 'main')}"
SOCKET = os.environ.get("CLAWMINI_SOCKET", ".clawmini/daemon.sock")
POSITIONS = Path("matrix-positions.json")
PIECE = 4000  # Even with each character escaped, this is within Matrix's 64 KiB.


class Adapter:
    def __init__(self, matrix: aiohttp.ClientSession, clawmini: aiohttp.ClientSession) -> None:
        self.matrix, self.clawmini = matrix, clawmini
        self.room = f"{SERVER}/_matrix/client/v3/rooms/{quote(ROOM, safe='')}"
        self.positions = json.loads(POSITIONS.read_text()) if POSITIONS.exists() else {}

    def store(self, name: str, position: str) -> None:
        """Only ever after the work. A crash in between repeats the work, and its key makes that harmless."""
        self.positions[name] = position
        draft = POSITIONS.with_suffix(".new")
        draft.write_text(json.dumps(self.positions))
        draft.replace(POSITIONS)

    async def get(self, session: aiohttp.ClientSession, url: str, **query: str | int) -> Any:
        async with session.get(url, params=query, raise_for_status=True) as response:
            return await response.json()

    async def post(self, key: str, text: str) -> None:
        """Matrix takes each transaction id once. A card is never cut short: the user approves all of it."""
        for start in range(0, len(text), PIECE):
            url = f"{self.room}/send/m.room.message/{quote(key, safe='')}-{start}"
            body = {"msgtype": "m.text", "body": text[start : start + PIECE], "m.mentions": {}}
            async with self.matrix.put(url, json=body, raise_for_status=True):
                pass

    async def inbound(self) -> None:
        sync = f"{SERVER}/_matrix/client/v3/sync"
        if "matrix" not in self.positions:  # A first start runs nothing of the past.
            self.store("matrix", (await self.get(self.matrix, sync))["next_batch"])
        while True:
            # A sync only wakes us, since it leaves out older events after a long pause.
            since = self.positions["matrix"]
            now = (await self.get(self.matrix, sync, since=since, timeout=30_000))["next_batch"]
            while since:
                page = await self.get(self.matrix, f"{self.room}/messages", dir="f", to=now, **{"from": since})
                for event in page["chunk"]:
                    await self.hear(event)
                since = page.get("end")
            self.store("matrix", now)

    async def hear(self, event: dict[str, Any]) -> None:
        content = event["content"]
        is_edit = "m.new_content" in content
        if event["sender"] != USER or content.get("msgtype") != "m.text" or is_edit:
            return  # Whoever reaches the socket is the user, so this check is all that keeps strangers out.
        quoted, _, typed = content["body"].partition("\n\n")
        if not ("m.in_reply_to" in content.get("m.relates_to", {}) and quoted.startswith("> ")):
            quoted, typed = "", content["body"]
        body = {"message": typed, "quote": quoted, "idempotencyKey": event["event_id"]}
        async with self.clawmini.post(f"{CHAT}/messages", json=body) as response:
            if response.status >= 500:
                response.raise_for_status()
            if response.status >= 400:  # Another try would not help.
                await self.post(event["event_id"], (await response.json())["error"])

    async def outbound(self) -> None:
        if "clawmini" not in self.positions:
            last = await self.get(self.clawmini, CHAT, limit=1)
            self.store("clawmini", last[0]["id"] if last else "0")
        headers = {"Last-Event-ID": self.positions["clawmini"]}
        async with self.clawmini.get(f"{CHAT}/stream", headers=headers, raise_for_status=True) as response:
            async for row in response.content:
                if row.startswith(b"data: "):
                    line = json.loads(row.removeprefix(b"data: "))
                    if line["role"] in ("agent", "system") or line.get("status") == "pending":
                        await self.post(f"{line['timestamp']}-{line['id']}", line["content"])
                    self.store("clawmini", line["id"])


async def persist(work: Callable[[], Awaitable[None]]) -> None:
    wait = 1
    while True:
        began = asyncio.get_running_loop().time()
        try:
            await work()
        except (aiohttp.ClientError, TimeoutError) as error:
            if getattr(error, "status", None) == 401:
                sys.exit("Matrix does not accept MATRIX_TOKEN.")
            print(f"{work.__name__}: {error}", file=sys.stderr)
        wait = 1 if asyncio.get_running_loop().time() - began > 60 else wait
        await asyncio.sleep(wait)
        wait = min(2 * wait, 30)


async def main() -> None:
    timeout = aiohttp.ClientTimeout(connect=10, sock_read=60)
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=timeout) as matrix,
        aiohttp.ClientSession(connector=aiohttp.UnixConnector(SOCKET), timeout=timeout, read_bufsize=1 << 23) as ours,
    ):
        adapter = Adapter(matrix, ours)
        await asyncio.gather(persist(adapter.inbound), persist(adapter.outbound))


if __name__ == "__main__":
    asyncio.run(main())
