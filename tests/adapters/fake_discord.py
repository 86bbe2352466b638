"""Discord's REST API and gateway on loopback. It refuses and records whatever breaks a documented limit."""

import contextlib
import json
import re
import time
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.adapters.fake import Fake, Message
from tests.support.processes import eventually

INTENTS = 1 << 0 | 1 << 9 | 1 << 12 | 1 << 15
PRIVATE = 1 << 6
BUCKET_CALLS, BUCKET_SECONDS = 5, 0.2  # Discord's window is 5 s. A client learns it from the headers.

_MARKUP = re.compile(r"\\([^0-9A-Za-z\s])|```(?:[\w+.#-]+?\n)?\n*([^\n].*?)\n?```|^-# ", re.DOTALL)


def shown(markdown):
    """What Discord shows, as far as escapes and code blocks go. Zero-width spaces cannot be seen."""
    return _MARKUP.sub(lambda found: found[1] or found[2] or "", markdown).replace("\u200b", "")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def answer(body, status=200, headers=()):
    """discord.py takes a content type with a charset for text."""
    headers = {"Content-Type": "application/json", "Via": "1.1 fake", **dict(headers)}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.response = answer({"code": code, "message": message}, status)


@dataclass
class Session:
    socket: web.WebSocketResponse | None
    events: list = field(default_factory=list)


@dataclass
class Interaction:
    payload: dict
    at: float
    response: dict | None = None


class FakeDiscord(Fake):
    name = "discord"
    token = "MTAw.fake-discord-token.c2VjcmV0"
    bot, bot_role, server = "100", "101", "102"
    user, stranger = "200000000000000001", "300"
    direct, strangers_direct = "400", "401"
    characters = 2000
    typing_seconds = 10

    def __init__(self):
        super().__init__()
        self.has_intent = True
        self.allows_resume = True
        self.logins_left = 1000
        self.identifies = 0
        self.resumes = 0
        self.commands = {}
        self.threads = {}  # By id, which is that of the message they hang from.
        self.bodies = []  # Of every send and edit.
        self.without_embeds = set()  # Channels where the bot lacks Embed Links.
        self.file_host = None
        self.before_history = None  # A coroutine function, called once in the middle of a catch-up.
        self._types = {self.direct: 1, self.strangers_direct: 1}
        self._history = {}
        self._files = {}
        self._nonces = {}
        self._buckets = {}
        self._sessions = {}
        self._interactions = {}
        self._last_id = 0

    @property
    def api_base(self):
        return f"{self.url}/api/v10"

    @property
    def is_heard(self):
        return any(session.socket is not None for session in list(self._sessions.values()))

    def routes(self):
        calls = {
            "GET /users/@me": self._me,
            "GET /oauth2/applications/@me": self._application,
            "GET /gateway/bot": self._gateway,
            "PUT /applications/{application}/commands": self._register,
            "POST /users/@me/channels": self._open_direct,
            "GET /channels/{channel}": self._channel,
            "GET /channels/{channel}/messages": self._page,
            "POST /channels/{channel}/messages": self._send,
            "PATCH /channels/{channel}/messages/{message}": self._edit,
            "POST /channels/{channel}/messages/{message}/threads": self._start_thread,
            "POST /channels/{channel}/typing": self._type,
            "POST /interactions/{interaction}/{token}/callback": self._callback,
            "PATCH /webhooks/{application}/{token}/messages/@original": self._follow_up,
        }
        return [
            web.get("/socket", self._socket),
            web.get("/attachments/{id}", self._download),
            *(web.route(*call.replace(" ", " /api/v10").split(), self._guarded(calls[call])) for call in calls),
        ]

    # What people do

    def new_channel(self):
        channel = self._new_id()
        self._types[channel] = 0
        return channel

    def delete_channel(self, channel):
        del self._types[channel]

    def say(self, text, channel=None, **options):
        return self.inside(self.saying(text, channel, **options))

    async def saying(
        self, text, channel=None, *, author=None, file=None, voice=None, reply_to=None, forwarded=None, **others
    ):
        """Beyond `mention`, the `others` are fields of Discord's message."""
        author = author or self.user
        channel = channel or (self.direct if author == self.user else self.strangers_direct)
        message = self._record(channel, author, f"<@{self.bot}> {text}" if others.pop("mention", False) else text)
        if voice:
            file, message["flags"] = ("voice-message.ogg", voice), 1 << 13
        if file:
            self._files[message["id"]] = (channel, file[1])
            url = f"{self.file_host or self.url}/attachments/{message['id']}"
            message["attachments"] = [{"filename": file[0], "size": others.pop("size", len(file[1])), "url": url}]
        if reply_to:
            message |= {"type": 19, "referenced_message": self._history[reply_to]}
        if forwarded:
            message["message_snapshots"] = [{"message": {"content": forwarded, "attachments": [], "embeds": []}}]
        message |= others
        await self._announce(message)
        return message["id"]

    def repeat(self, message, channel=None):
        self.inside(self._announce(self._history[message]))

    def press(self, message, choice, *, author=None, reason=""):
        response = self.interact(3, {"custom_id": message.buttons[choice]}, message.channel, author)
        if response["type"] == 9:
            name = response["data"]["components"][0]["components"][0]["custom_id"]
            rows = [{"type": 1, "components": [{"type": 4, "custom_id": name, "value": reason}]}]
            self.interact(5, {"custom_id": response["data"]["custom_id"], "components": rows}, message.channel, author)

    def command(self, command, channel=None, *, author=None, **options):
        """Choose a command from the menu."""
        registered = eventually(lambda: self.commands)[command]["options"]
        assert {one["name"] for one in registered if one["required"]} <= set(options)
        assert set(options) <= {one["name"] for one in registered}
        given = [{"name": name, "value": value} for name, value in options.items()]
        return self.interact(2, {"name": command, "options": given}, channel or self.direct, author)

    def interact(self, kind, data, channel, author=None):
        """Return the bot's first response. Discord keeps no interaction for a bot that is away."""
        eventually(lambda: self.is_heard)
        person = {"user": self._person(author or self.user)}
        place = person if self._types[channel] == 1 else {"member": person, "guild_id": self.server}
        number = self._new_id()
        payload = {"id": number, "token": f"once-{number}", "application_id": self.bot, "type": kind, "data": data}
        interaction = self._interactions[payload["token"]] = Interaction(payload, time.monotonic())
        self.inside(self._dispatch("INTERACTION_CREATE", {**payload, **place, "channel_id": channel}))
        self.presses += 1
        return eventually(lambda: interaction.response)

    def disconnect(self, code=4000):
        self.inside(self._hang_up(code))

    async def _hang_up(self, code):
        for session in list(self._sessions.values()):
            socket, session.socket = session.socket, None
            if socket is not None:
                await socket.close(code=code)

    def _new_id(self):
        self._last_id = max(self._last_id + 1, int(time.time() * 1000 + 1 - 1_420_070_400_000) << 22)
        return str(self._last_id)

    def _person(self, author):
        name = {self.bot: "clawbot", self.user: "owner"}.get(author, "stranger")
        return {"id": author, "username": name, "global_name": None, "bot": author == self.bot}

    def _record(self, channel, author, content):
        message = {"id": self._new_id(), "channel_id": channel, "author": self._person(author), "type": 0}
        self._history[message["id"]] = message
        message |= {"content": content, "attachments": [], "embeds": [], "flags": 0}
        return message

    # The gateway

    async def _announce(self, message):
        """Only here does a message name its server. In history it does not."""
        place = {} if self._types[message["channel_id"]] == 1 else {"guild_id": self.server}
        await self._dispatch("MESSAGE_CREATE", {**message, **place})

    async def _dispatch(self, name, data, sessions=None):
        for session in sessions or list(self._sessions.values()):
            session.events.append(json.dumps({"op": 0, "t": name, "s": len(session.events) + 1, "d": data}))
            if session.socket is not None:
                with contextlib.suppress(ConnectionError):
                    await session.socket.send_str(session.events[-1])

    async def _socket(self, request):
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        try:
            async for frame in socket:
                said = frame.json() if frame.type == WSMsgType.TEXT else {"op": None}
                if said["op"] == 1:
                    await socket.send_json({"op": 11})
                elif said["op"] in (2, 6) and said["d"]["token"] != self.token:
                    await socket.close(code=4004)
                elif said["op"] in (2, 6):
                    await (self._identify if said["op"] == 2 else self._resume)(socket, said["d"])
        except ConnectionError:
            pass
        finally:
            for session in self._sessions.values():
                session.socket = None if session.socket is socket else session.socket
        return socket

    async def _identify(self, socket, said):
        self.identifies += 1
        self.logins_left -= 1
        self.check({"the four intents": said["intents"] == INTENTS, "1,000 logins a day": self.logins_left >= 0})
        if not self.has_intent:
            await socket.close(code=4014)
            return
        self._sessions = {name: one for name, one in self._sessions.items() if one.socket is not None}
        name = self._new_id()
        session = self._sessions[name] = Session(socket)
        ready = {"session_id": name, "resume_gateway_url": self._socket_url, "user": self._person(self.bot)}
        await self._dispatch("READY", {**ready, "application": {"id": self.bot}, "guilds": []}, [session])
        roles = [{"id": self.server}, {"id": self.bot_role, "tags": {"bot_id": self.bot}}]
        await self._dispatch("GUILD_CREATE", {"id": self.server, "roles": roles}, [session])

    async def _resume(self, socket, said):
        session = self._sessions.get(said["session_id"])
        if not session or not self.allows_resume:
            await socket.send_json({"op": 9, "d": False})
            return
        self.resumes += 1
        for event in session.events[said["seq"] :]:
            await socket.send_str(event)
        session.socket = socket
        await self._dispatch("RESUMED", {}, [session])

    @property
    def _socket_url(self):
        return f"ws://127.0.0.1:{self.port}/socket"

    # REST

    def _guarded(self, handler):
        async def handle(request):
            self.logins += handler == self._me
            if "token" not in request.match_info and request.headers.get("Authorization") != f"Bot {self.token}":
                return answer({"code": 0, "message": "401: Unauthorized"}, 401)
            channel = request.match_info.get("channel")
            if channel and channel not in self._types:
                return answer({"code": 10003, "message": "Unknown Channel"}, 404)
            left, seconds = self._take(handler.__name__, channel or request.match_info.get("token"))
            if not self.check({f"the rate limit of {handler.__name__}": left >= 0}):
                return self._too_fast(seconds)
            try:
                response = await handler(request, channel)
            except Refusal as refusal:
                response = refusal.response
            pace = {"Limit": BUCKET_CALLS, "Remaining": left, "Reset-After": seconds, "Bucket": handler.__name__}
            response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in pace.items()})
            return response

        return handle

    def _take(self, *bucket):
        now = time.monotonic()
        left, end = self._buckets.get(bucket, (0, 0))
        left, end = self._buckets[bucket] = (left - 1, end) if now < end else (BUCKET_CALLS - 1, now + BUCKET_SECONDS)
        return left, round(end - now + 0.005, 3)

    def _too_fast(self, seconds):
        return answer({"message": "You are being rate limited.", "retry_after": seconds, "global": False}, 429)

    def _meet(self, kind, channel):
        """Raise the fault that this call meets, or return one that lets it have its effect."""
        fault = self.called(kind, channel)
        if not fault or fault.failure in ("silence", "drop"):
            return fault
        refusal = Refusal(403, 50001, "Missing Access")
        if fault.failure != "decline":
            is_limit = fault.failure == "limit"
            refusal.response = self._too_fast(fault.seconds) if is_limit else web.Response(status=503, text="upstream")
        raise refusal

    def _require(self, rules):
        if not self.check(rules):
            raise Refusal(400, 50035, "Invalid Form Body")

    async def _me(self, request, _):
        return answer(self._person(self.bot))

    async def _application(self, request, _):
        return answer({"id": self.bot, "flags": self.has_intent << 19})

    async def _gateway(self, request, _):
        logins = {"total": 1000, "remaining": self.logins_left, "reset_after": 3_600_000, "max_concurrency": 1}
        return answer({"url": self._socket_url, "shards": 1, "session_start_limit": logins})

    async def _register(self, request, _):
        commands = await request.json()
        for one in [*commands, *(option for command in commands for option in command["options"])]:
            needed = [option["required"] for option in one.get("options", ())]
            rules = {
                "a command's name": re.fullmatch(r"[a-z0-9_-]{1,32}", one["name"]),
                "a description of 1 to 100": 1 <= len(one["description"]) <= 100,
                "required options first": needed == sorted(needed, reverse=True),
            }
            self._require(rules)
        self.commands = {command["name"]: command for command in commands}
        return answer(commands)

    async def _open_direct(self, request, _):
        channel = {self.user: self.direct, self.stranger: self.strangers_direct}.get(
            (await request.json())["recipient_id"]
        )
        if not channel:
            raise Refusal(400, 50033, "Invalid Recipient(s)")
        return answer({"id": channel, "type": 1})

    async def _channel(self, request, channel):
        return answer({"id": channel, "type": self._types[channel]})

    async def _page(self, request, channel):
        limit, after = int(request.query["limit"]), int(request.query["after"])
        self._require({"pages of 1 to 100": 1 <= limit <= 100})
        found = [one for one in self._history.values() if one["channel_id"] == channel and int(one["id"]) > after]
        interruption, self.before_history = self.before_history, None
        if interruption:
            await interruption()
        return answer(found[:limit][::-1])

    async def _send(self, request, channel):
        body, files = await self._read(request)
        fault = self._meet("send", channel)
        nonce = body.get("nonce", "")
        self._require(
            {
                "a nonce of up to 25": len(nonce) <= 25,
                "no empty message": body.get("content", "").strip() or body.get("embeds") or files,
                "files of up to 10 MiB": all(len(content) <= 10 << 20 for content in files.values()),
            }
        )
        self._check_message(body, channel)
        if not (record := body.get("enforce_nonce") and self._nonces.get(nonce)):
            record = self._nonces[nonce] = self._record(channel, self.bot, "")
            message = Message(record["id"], channel, "", "", files, quiet=bool(body.get("flags", 0) & 1 << 12))
            self._fill(message, body)
            self.posted.append(message)
            await self._announce(record)
        await self.withhold(request, fault)
        return answer(record)

    async def _read(self, request):
        if request.content_type == "application/json":
            return await request.json(), {}
        parts = {}
        async for part in await request.multipart():
            parts[part.filename] = bytes(await part.read())
        return json.loads(parts.pop(None)), parts

    async def _edit(self, request, channel):
        body = await request.json()
        fault = self._meet("edit", channel)
        message = next((one for one in self.messages(channel) if one.id == request.match_info["message"]), None)
        if not message:
            raise Refusal(404, 10008, "Unknown Message")
        self._check_message(body, channel)
        message.edits += 1
        self._fill(message, body)
        await self.withhold(request, fault)
        return answer(self._history[message.id])

    def _check_message(self, body, channel=None):
        self.bodies.append(body)
        embeds = [self._words(embed) for embed in body.get("embeds", ())]
        rows = [row["components"] for row in body.get("components", ())]
        mentions = body.get("allowed_mentions", {})
        self._require(
            {
                "content of up to 2,000": units(body.get("content", "")) <= 2000,
                "no mention notifies": mentions.get("parse") == [] and not any(mentions.values()),
                "embeds of up to 6,000": sum(units("".join(words)) for words in embeds) <= 6000,
                "an embed's parts": all(
                    any(words) and all(units(part) <= most for part, most in zip(words, (256, 4096, 2048), strict=True))
                    for words in embeds
                ),
                "rows of 1 to 5": all(1 <= len(row) <= 5 for row in rows),
                "a button's id and label": all(
                    1 <= len(one["custom_id"]) <= 100 and len(one["label"]) <= 80 for row in rows for one in row
                ),
            }
        )
        if embeds and channel in self.without_embeds:
            raise Refusal(403, 50013, "Missing Permissions")

    def _words(self, embed):
        footer = embed.get("footer", {}).get("text", "")
        return embed.get("author", {}).get("name", ""), embed.get("description", ""), footer

    def _fill(self, message, body):
        """What an edit leaves out stays as it was."""
        record = self._history[message.id]
        record |= {key: body[key] for key in ("content", "embeds", "components") if key in body}
        title, description, footer = self._words(record["embeds"][0]) if record["embeds"] else ("", "", "")
        buttons = [button for row in record.get("components", ()) for button in row["components"]]
        message.buttons = {button["label"].lower(): button["custom_id"] for button in buttons}
        message.raw = record["content"] + description
        # Last, since a test that has waited for the text goes on to the rest.
        message.text = "\n".join(filter(None, [shown(record["content"]), title, shown(description), footer]))

    async def _start_thread(self, request, channel):
        body, anchor = await request.json(), request.match_info["message"]
        self._require(
            {
                "threads only in a server's text channel": self._types[channel] == 0,
                "a thread's name of 1 to 100": 1 <= units(body["name"]) <= 100,
                "a thread's archive time": body["auto_archive_duration"] in (60, 1440, 4320, 10080),
            }
        )
        if self._history.get(anchor, {}).get("channel_id") != channel:
            raise Refusal(404, 10008, "Unknown Message")
        if anchor in self.threads:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        self.threads[anchor], self._types[anchor] = body, 11
        return answer({"id": anchor, "type": 11}, 201)

    async def _type(self, request, channel):
        await self.withhold(request, self._meet("typing", channel))
        return web.Response(status=204)

    async def _download(self, request):
        channel, content = self._files[request.match_info["id"]]
        self.check({"the token goes only to the API": "Authorization" not in request.headers})
        try:
            await self.withhold(request, self._meet("download", channel))
        except Refusal as refusal:
            return refusal.response
        return web.Response(body=content)

    async def _callback(self, request, _):
        interaction, body = self._interactions[request.match_info["token"]], await request.json()
        is_form = body["type"] == 9
        self._require(
            {
                "one first response": not interaction.response,
                "a response within 3 s": time.monotonic() - interaction.at < 3,
                "a response is private": is_form or body["data"]["flags"] & PRIVATE,
                "no form answers a form": not is_form or interaction.payload["type"] != 5,
                "a form's id and title": not is_form
                or (len(body["data"]["custom_id"]) <= 100 and len(body["data"]["title"]) <= 45),
            }
        )
        if body["type"] == 4:
            self._check_message(body["data"])
            self.answers.append(shown(body["data"]["content"]))
        interaction.response = body
        return web.Response(status=204)

    async def _follow_up(self, request, _):
        body = await request.json()
        self._require({"a first response first": self._interactions[request.match_info["token"]].response})
        self._check_message(body)
        self.answers.append(shown(body["content"]))
        return answer({})
