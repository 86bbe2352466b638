"""One contract for the store, held by fakeredis and by a real server alike."""

import asyncio
import hashlib

import fakeredis
import pytest
import redis

from clawmini.config.workspace import Workspace
from clawmini.service.runtime import Runtime
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no").start()
    yield server
    server.kill()


class Store:
    """`raw` writes to Redis behind the store's back."""

    def __init__(self, workspace, new_pool, raw):
        self.workspace = workspace
        self.identity = load_identity(workspace)
        self.raw = raw
        self.processes = []
        self._new_pool = new_pool

    def process(self, workspace=None):
        """The store as one more process sees it, with nothing in its memory."""
        identity = load_identity(workspace) if workspace else self.identity
        connection = Connection(self._new_pool(), identity.id)
        self.processes.append(Runtime(workspace or self.workspace, identity, connection, f"p{len(self.processes)}"))
        return self.processes[-1]

    def key(self, name):
        return f"{self.identity.id}:{name}"

    def rewrite(self, name, change):
        """Redis cannot edit an entry, so this writes the whole stream again, as `change` leaves its entries."""
        entries = self.raw.xrange(self.key(name))
        self.raw.delete(self.key(name))
        for entry_id, fields in change(entries) or entries:
            self.raw.xadd(self.key(name), fields, id=entry_id)


@pytest.fixture(params=["fakeredis", "redis-server"])
async def store(request, tmp_path):
    workspace = Workspace(tmp_path)
    workspace.folder.mkdir()
    if request.param == "fakeredis":
        server = fakeredis.FakeServer(version=7)
        raw = fakeredis.FakeRedis(server=server)
        raw.eval("return 0", 0)  # This makes its Lua, which lacks a function that every real server has.
        server._lua_runtime.globals().redis.sha1hex = lambda data: hashlib.sha1(data).hexdigest().encode()
        found = Store(workspace, lambda: fakeredis.FakeAsyncRedis(server=server).connection_pool, raw)
    else:
        server = request.getfixturevalue("real_server")
        found = Store(workspace, lambda: redis.asyncio.ConnectionPool.from_url(server.url), server.client())
    yield found
    await asyncio.gather(*(runtime.redis.close() for runtime in found.processes))
    found.raw.close()
