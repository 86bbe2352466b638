"""What lies between each role and Redis. It passes all on, but can hold one append, before or after Redis has it."""

import asyncio
import threading

import uvloop

_NOT_STORED = (b"conflict", b"duplicate", b"NOSCRIPT")


class Trap:
    """Holds the next append of an event of this type, or with `once_stored` its reply. `owner` is its writer."""

    def __init__(self, relay, event, once_stored):
        self.marker = b'"event":{"type":"%b"' % event.encode()
        self.once_stored = once_stored
        self.sprung = threading.Event()
        self.owner = self.line = None
        self._relay = relay

    def __enter__(self):
        self._relay.trap = self
        return self

    def __exit__(self, *_):
        self._relay.inside(self._let_go())

    def cut(self):
        self._relay.inside(self._let_go(cuts=True))

    async def _let_go(self, cuts=False):
        if self._relay.trap is self:
            self._relay.trap = None
        if line := self.line:
            self.line = None
            line.cut() if cuts else line.release()


class _End(asyncio.Protocol):
    """One end of a line. While `is_held`, what it receives waits."""

    def __init__(self, line):
        self.transport = self.other = None
        self.is_held = True
        self._line = line
        self._waiting = []

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._waiting.append(data)
        self.pass_on()

    def pass_on(self):
        if self._line.swallows(self):
            return
        if self._waiting and not self.is_held and not self._line.springs(self, data := b"".join(self._waiting)):
            self._waiting.clear()
            if not self.other.transport.is_closing():
                self.other.transport.write(data)

    def connection_lost(self, _):
        if self.other and self.other.transport:
            self.other.transport.close()


class _Line:
    def __init__(self, relay, owner):
        self.role, self.redis = _End(self), _End(self)
        self._relay, self._owner = relay, owner
        self._awaited = None
        self._connecting = asyncio.ensure_future(self._connect())

    async def _connect(self):
        try:
            await asyncio.get_running_loop().create_connection(lambda: self.redis, "127.0.0.1", self._relay.port)
        except OSError:
            await asyncio.sleep(0)
            self.cut()
            return
        self.role.other, self.redis.other = self.redis, self.role
        self.cut() if self.role.transport.is_closing() else self.release()

    def swallows(self, end):
        if is_swallowed := end is self.role and self._owner in self._relay.cut_off:
            self._relay.cut_off[self._owner].add(self)
        return is_swallowed

    def springs(self, end, data):
        trap = self._relay.trap
        if end is self.role:
            self._awaited = trap if trap and trap.marker in data else None
        if not trap or self._awaited is not trap or (end is self.redis) != trap.once_stored:
            return False
        if end is self.redis and any(word in data for word in _NOT_STORED):
            return False
        self._relay.trap, end.is_held = None, True
        trap.owner, trap.line = self._owner, self
        trap.sprung.set()
        return True

    def release(self):
        for end in (self.role, self.redis):
            end.is_held = False
            end.pass_on()

    def cut(self):
        for end in (self.role, self.redis):
            if end.transport:
                end.transport.abort()


class Relay:
    def __init__(self, port):
        self.port = port
        self.trap = None
        self.cut_off = {}  # Those who cannot reach Redis, with the lines on which they have tried.
        self._loop = uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def inside(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def reconnect(self, owner):
        async def cut_the_dead_lines():
            for line in self.cut_off.pop(owner, ()):
                line.cut()

        self.inside(cut_the_dead_lines())

    def open_port(self, address, owner):
        """A port for one process alone, so that a trap knows whom it holds."""

        async def listen():
            server = await self._loop.create_server(lambda: _Line(self, owner).role, address, 0)
            return server.sockets[0].getsockname()[1]

        return self.inside(listen())
