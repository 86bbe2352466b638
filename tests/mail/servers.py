"""A real IMAP server (pymap) and a real SMTP server (aiosmtpd) on loopback, each with TLS in both ways and without."""

import asyncio
import contextlib
import functools
import itertools
import logging
import ssl
import threading
from argparse import Namespace

from aiosmtpd.smtp import SMTP, AuthResult
from imapclient import IMAPClient
from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, Identity, Login
from pymap.imap import IMAPServer
from pymap.user import UserMetadata
from pysasl.hashing import BuiltinHash

from clawmini.sandbox.egress import minting

PASSWORD = "an app pässword"
_numbers = itertools.count(1)


class _Config(Config):
    lacking = ()

    @property
    def login_capability(self):
        return [each for each in super().login_capability if each not in self.lacking]


class _Login(Login):
    tries = 0

    async def authenticate(self, credentials):
        self.tries += 1
        return await super().authenticate(credentials)


class Servers:
    """`delivered` has each envelope that was taken. A recipient's name says how the SMTP server misbehaves."""

    def __init__(self, folder):
        logging.getLogger("mail.log").setLevel(logging.ERROR)
        authority, begin = minting.new_authority(), b"-----BEGIN CERTIFICATE"
        self.ca_file = folder / "authority.pem"
        self.ca_file.write_bytes(begin + authority.partition(begin)[2])
        (folder / "server.pem").write_bytes(minting.certify("127.0.0.1", authority))
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(folder / "server.pem")
        self.trusting = ssl.create_default_context(cafile=self.ca_file)
        self.delivered, self.smtp_logins, self.at, self._passwords, self._listeners = [], [], {}, {}, []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._listen())

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _config(self, starttls):
        given = {"host": None, "port": 0, "ssl_context": self._tls, "hash_context": BuiltinHash(rounds=1)}
        demo = {"demo_data": False, "demo_user": "", "demo_password": ""}
        return _Config(Namespace(proxy_protocol=None), tls_enabled=starttls, invalid_user_sleep=0, **given, **demo)

    async def _listen(self):
        self.config = self._config(starttls=False)
        self.login = _Login(self.config)
        for way in ("implicit", "starttls", "clear"):
            imap = IMAPServer(self.login, self._config(starttls=True) if way == "starttls" else self.config)
            smtp = functools.partial(
                SMTP,
                self,
                hostname="example.com",
                authenticator=self._authenticate,
                auth_require_tls=way == "starttls",
                auth_exclude_mechanism=["PLAIN"] if way == "starttls" else [],
                tls_context=self._tls if way == "starttls" else None,
            )
            where = {"host": "127.0.0.1", "port": 0, "ssl": self._tls if way == "implicit" else None}
            for name, listener in (
                ("imap", await asyncio.start_server(functools.partial(self._serve, imap), **where)),
                ("smtp", await self._loop.create_server(smtp, **where)),
            ):
                self._listeners.append(listener)
                self.at[name, way] = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    async def _serve(self, imap, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await imap(reader, writer, SocketInfoLocal(writer))

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.smtp_logins.append(given.login.decode())
        return AuthResult(success=self._passwords.get(given.login.decode()) == given.password.decode(), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody@") or not session.authenticated:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if "spam@example.com" in envelope.rcpt_tos:
            return "554 Looks like spam"
        self.delivered.append(envelope)
        if "hangup@example.com" in envelope.rcpt_tos:
            server.transport.abort()
        return "250 OK"

    def set_password(self, address, password):
        self._passwords[address] = password
        self.login.users_dict.pop(address, None)
        user = UserMetadata(self.config, address, password=self.config.hash_context.hash(password))
        self._run(Identity(address, self.login, None, frozenset()).set(user))

    def close(self):
        async def stop():
            for listener in self._listeners:
                listener.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class User:
    """A new user of the servers, with a mail program of her own."""

    def __init__(self, servers):
        self.servers = servers
        self.address = f"ann{next(_numbers)}@example.com"
        servers.set_password(self.address, PASSWORD)
        port = int(servers.at["imap", "implicit"].partition(":")[2])
        self.program = IMAPClient("127.0.0.1", port, ssl_context=servers.trusting)
        self.program.plain_login(self.address, PASSWORD)

    def settings(self, way="implicit", **changes):
        at, tls = self.servers.at, "implicit" if way == "implicit" else "starttls"
        servers = {"imap": at["imap", way], "smtp": at["smtp", way], "imapTls": tls, "smtpTls": tls}
        return {"address": self.address, **servers, "caFile": str(self.servers.ca_file), **changes}

    def receive(self, subject="Hello", body="The text.", sender="Bob <bob@example.com>", flags=(), raw=None):
        self.program.append("INBOX", raw or f"From: {sender}\r\nSubject: {subject}\r\n\r\n{body}\r\n".encode(), flags)

    def folder(self, name="INBOX"):
        """Each message's bytes and flags."""
        self.program.select_folder(name, readonly=True)
        fetched = self.program.fetch(self.program.search(), ["BODY.PEEK[]", "FLAGS"])
        return [(each[b"BODY[]"], set(each[b"FLAGS"]) - {b"\\Recent"}) for each in fetched.values()]

    def renumber(self):
        self.servers.config.set_cache[self.address][0]._inbox._uid_validity += 1

    @property
    def sent(self):
        return [envelope for envelope in self.servers.delivered if envelope.mail_from == self.address]
