"""A Bot API server on loopback. It keeps the documented limits as Telegram does, and records each breach."""

import asyncio
import contextlib
import itertools
import json
import re
import time

from aiohttp import web

from tests.adapters.fake import Fake, Message
from tests.adapters.telegram_html import BadMarkup, notified, parse, units

BOT = {"id": 7000, "is_bot": True, "first_name": "Claw", "username": "claw_bot"}
_BURST = 10  # Telegram gives no figure for the "short bursts" that it allows.
_DOWNLOAD_BYTES = 20_000_000
_UPLOAD_BYTES = 50_000_000
_LABELS = {"Always allow": "always", "Reject with a reason": "reason"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


def chat_of(channel):
    number, _, topic = str(channel).partition(":")
    kind = "private" if int(number) > 0 else "supergroup" if number.startswith("-100") else "group"
    return {"id": int(number), "type": kind, **({"is_forum": True} if topic else {})}


def person(number):
    return {"id": int(number), "is_bot": False, "first_name": f"Person {number}"}


class FakeTelegram(Fake):
    name = "telegram"
    token = "7000:made-up_token-of-the-fake-telegram"
    user = direct = "5000000001"
    stranger = "5000000002"
    characters = 4096
    typing_seconds = 5

    def __init__(self):
        super().__init__()
        self.updates = []  # Those that no offset has confirmed yet.
        self.commands = []
        self.conflicts = 0
        self.has_webhook = False
        self.refuses_markup = False
        self.keeps_pace = True
        self.repeats_token = False  # In the description of an error, as a proxy might.
        self.migrated = {}
        self.files = {}  # By id: the path that getFile gives, and the bytes.
        self.objects = {}  # Each message as the API shows it, by id.
        self._numbers = itertools.count(100)
        self._last_update = 0
        self._unanswered = set()
        self._reasons = {}
        self._sent_at = {}
        self._poll = None

    def routes(self):
        return [web.post("/bot{token}/{method}", self._serve), web.get("/file/bot{token}/{path:.*}", self._download)]

    @property
    def api_base(self):
        return self.url

    @property
    def is_heard(self):
        return self._poll is not None

    # What people do

    def new_channel(self):
        return f"-100{next(self._numbers)}:{next(self._numbers)}"

    def say(
        self, text, channel=None, *, author=None, file=None, voice=None, reply_to=None, forwarded=None, mention=False
    ):
        fields = {}
        if forwarded is not None:
            text, fields["forward_origin"] = forwarded, {"type": "user", "sender_user": person(self.stranger)}
        if mention:
            text = f"@{BOT['username']} {text}"
        if file:
            fields["document"] = {**self.store(file[1]), "file_name": file[0]}
        if voice:
            fields["voice"] = {**self.store(voice), "duration": 1, "mime_type": "audio/ogg"}
        if reply_to:
            fields["reply_to_message"] = self.objects[reply_to]
        if text:
            fields["caption" if file or voice else "text"] = text
        return self.deliver(channel, author, **fields)

    def store(self, data, path=None):
        """The fields by which a message refers to a file."""
        file_id = f"file-{next(self._numbers)}"
        self.files[file_id] = (path or f"documents/{file_id}", data)
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}

    def deliver(self, channel=None, author=None, **fields):
        """A message with any of the API's fields."""
        author = author or self.user
        message = self._object(channel or author, person(author), fields)
        self.push(message=message)
        return str(message["message_id"])

    def push(self, **update):
        self._from_any_thread(self._push, update)

    def repeat(self, message, channel=None):
        self.push(message=self.objects[message])

    def press(self, message, choice, *, author=None, reason=""):
        data = message.buttons["reason" if reason else choice]
        if reason:
            self._reasons[message.channel] = (reason, author)
        self._unanswered.add(press := str(next(self._numbers)))
        query = {"id": press, "from": person(author or self.user), "message": self.objects[message.id], "data": data}
        self.push(callback_query=query)
        self.presses += 1

    def disconnect(self):
        self._from_any_thread(lambda: self._poll and self._poll[0].transport and self._poll[0].transport.abort())

    def _from_any_thread(self, work, *arguments):
        async def run():
            work(*arguments)

        self.inside(run())

    def _push(self, update):
        self._last_update += 1
        self.updates.append({"update_id": self._last_update, **update})
        if self._poll and not self._poll[1].done():
            self._poll[1].set_result(None)

    def _object(self, channel, sender, fields):
        message = {"message_id": next(self._numbers), "date": int(time.time()), "chat": chat_of(channel)}
        if topic := channel.partition(":")[2]:
            creation = {**message, "message_id": int(topic), "from": BOT, "forum_topic_created": {"name": "A topic"}}
            message |= {"message_thread_id": int(topic), "is_topic_message": True, "reply_to_message": creation}
        self.objects[str(message["message_id"])] = message = {**message, "from": sender, **fields}
        return message

    # The API

    async def _serve(self, request):
        method = request.match_info["method"]
        self.logins += method == "getMe" or request.match_info["token"] != self.token
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            if request.content_type == "application/json":
                fields = await request.json()
            else:
                fields = {name: _form_value(name, value) for name, value in (await request.post()).items()}
            handler = getattr(self, "_do_" + re.sub("[A-Z]", lambda found: "_" + found[0].lower(), method), None)
            self._require(handler, f"the method {method} does not exist")
            return web.json_response({"ok": True, "result": await handler(request, fields)})
        except Refusal as refusal:
            refusal.body["description"] += f" at {request.path}" * self.repeats_token
            return web.json_response(refusal.body, status=refusal.body["error_code"])

    def _require(self, is_kept, rule):
        if not self.check({rule: is_kept}):
            raise Refusal(400, f"Bad Request: {rule}")

    async def _do_get_me(self, request, fields):
        return BOT

    async def _do_set_my_commands(self, request, fields):
        for one in fields["commands"]:
            is_valid = re.fullmatch("[a-z0-9_]{1,32}", one["command"]) and 1 <= len(one["description"]) <= 256
            self._require(is_valid and len(fields["commands"]) <= 100, "BOT_COMMAND_INVALID")
        self.commands = [one["command"] for one in fields["commands"]]
        return True

    async def _do_get_updates(self, request, fields):
        if self.has_webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        offset, limit = fields.get("offset", 0), fields.get("limit", 100)
        self._require(0 <= offset <= self._last_update + 1 and 1 <= limit <= 100, "the offset skips updates")
        if self._poll and not self._poll[1].done():
            self.conflicts += 1
            self._poll[1].set_exception(Refusal(409, "Conflict: terminated by other getUpdates request"))
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        if not self.updates and fields.get("timeout"):
            self._poll = mine = (request, asyncio.get_running_loop().create_future())
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(mine[1], fields["timeout"])
            finally:
                self._poll = None if self._poll is mine else self._poll
        return self.updates[:limit]

    def _admit(self, kind, fields, channel=None):
        """Check the chat and the pace, and meet a fault. Return the channel and the fault."""
        chat, now = int(fields["chat_id"]), time.monotonic()
        channel = channel or ":".join(str(part) for part in (chat, fields.get("message_thread_id")) if part)
        if chat in self.migrated:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self.migrated[chat])
        fault = self.called(kind, channel)
        wait = fault.seconds if fault and fault.failure == "limit" else 0
        if wait:
            self._held_until[chat] = now + wait
        elif self.keeps_pace and kind != "typing" and not self.check(self._pace_rules(chat, now)):
            wait = 1
        if wait:
            raise Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        if fault and fault.failure == "error":
            raise Refusal(503, "Service Unavailable")
        if fault and fault.failure == "decline":
            raise Refusal(403, "Forbidden: bot was kicked from the chat")
        return channel, fault

    def _pace_rules(self, chat, now):
        before = self._sent_at.setdefault(chat, [])
        return {
            "a 429 was not waited out": now >= self._held_until.get(chat, 0),
            "over one message a second": all(n < _BURST + now - at for n, at in enumerate(before[:-100:-1], 1)),
            "over 20 messages a minute in a group": chat > 0 or sum(now - at < 59 for at in before) < 20,
            "over 30 messages a second": sum(now - at < 1 for sent in self._sent_at.values() for at in sent[-31:]) < 30,
        }

    def _content(self, fields, key):
        """The text as sent, the text as shown, and the buttons."""
        raw = text = fields.get(key, "")
        entities = fields.get("entities" if key == "text" else "caption_entities", [])
        self._require(fields.get("parse_mode") in (None, "HTML"), "unsupported parse_mode")
        if fields.get("parse_mode"):
            if self.refuses_markup:
                raise Refusal(400, "Bad Request: can't parse entities: Unsupported start tag at byte offset 0")
            try:
                text, entities = parse(raw)
            except BadMarkup as error:
                self._require(False, f"can't parse entities: {error}")
        self._require(text.strip() or key == "caption", "message text is empty")
        most = self.characters if key == "text" else 1024
        self._require(units(text) <= most and len(raw.encode()) <= 32_768, f"message {key} is too long")
        self._require(all(e["offset"] + e["length"] <= units(text) for e in entities), "an entity ends after the text")
        rules = {
            "over 100 entities": len(entities) <= 100,
            "a mention notifies": not notified(text, entities),
            "a link is previewed": key != "text" or fields.get("link_preview_options", {}).get("is_disabled"),
        }
        self.check(rules)
        buttons = {}
        for button in itertools.chain(*fields.get("reply_markup", {}).get("inline_keyboard", ())):
            self._require(1 <= len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
            buttons[_LABELS.get(button["text"], button["text"].lower())] = button["callback_data"]
        return raw, text, buttons

    async def _send(self, request, fields, key, files):
        channel, fault = self._admit("send", fields)
        raw, text, buttons = self._content(fields, key)
        self._sent_at[int(fields["chat_id"])].append(time.monotonic())
        entities = parse(raw)[1] if fields.get("parse_mode") else fields.get("entities", [])
        sent = self._object(channel, BOT, {key: text, "entities" if key == "text" else "caption_entities": entities})
        quiet = bool(fields.get("disable_notification"))
        self.posted.append(Message(str(sent["message_id"]), channel, text, raw, files, buttons, quiet))
        if "force_reply" in fields.get("reply_markup", {}) and channel in self._reasons:
            reason, author = self._reasons.pop(channel)
            reply = self._object(channel, person(author or self.user), {"text": reason, "reply_to_message": sent})
            self._push({"message": reply})
        await self.withhold(request, fault)
        return sent

    async def _do_send_message(self, request, fields):
        return await self._send(request, fields, "text", {})

    async def _do_send_document(self, request, fields):
        name, data = fields["document"]
        self._require(data, "file must be non-empty")
        self._require(len(data) <= _UPLOAD_BYTES, "the file is too large")
        return await self._send(request, fields, "caption", {name: data})

    async def _do_edit_message_text(self, request, fields):
        wanted = (str(fields["message_id"]), str(fields["chat_id"]))
        message = next((one for one in self.posted if (one.id, one.channel.partition(":")[0]) == wanted), None)
        if message is None:
            raise Refusal(400, "Bad Request: message to edit not found")
        if "text" not in self.objects[message.id]:
            raise Refusal(400, "Bad Request: there is no text in the message to edit")
        _, fault = self._admit("edit", fields, message.channel)
        content = self._content(fields, "text")
        if content == (message.raw, message.text, message.buttons):
            raise Refusal(400, "Bad Request: message is not modified: specified new message content is the same")
        self._sent_at[int(fields["chat_id"])].append(time.monotonic())
        message.raw, message.text, message.buttons = content
        message.edits += 1
        self.objects[message.id]["text"] = message.text
        await self.withhold(request, fault)
        return self.objects[message.id]

    async def _do_send_chat_action(self, request, fields):
        self._require(fields["action"] == "typing", "wrong parameter action in request")
        await self.withhold(request, self._admit("typing", fields)[1])
        return True

    async def _do_answer_callback_query(self, request, fields):
        if fields["callback_query_id"] not in self._unanswered:
            raise Refusal(400, "Bad Request: query is too old and response timeout expired or query ID is invalid")
        self._require(len(fields.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self._unanswered.remove(fields["callback_query_id"])
        self.answers.append(fields.get("text", ""))
        return True

    async def _do_get_file(self, request, fields):
        path, data = self.files[fields["file_id"]]
        if len(data) > _DOWNLOAD_BYTES:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": fields["file_id"], "file_size": len(data), "file_path": path}

    async def _download(self, request):
        data = dict(self.files.values()).get(request.match_info["path"])
        if request.match_info["token"] != self.token or data is None:
            raise web.HTTPNotFound
        fault = self.called("download", self.direct)
        await self.withhold(request, fault)
        return web.Response(status={"limit": 429, "error": 503}.get(fault.failure, 403) if fault else 200, body=data)


def _form_value(name, value):
    if isinstance(value, web.FileField):
        with value.file:
            return value.filename, value.file.read()
    return value if name in ("caption", "parse_mode") else json.loads(value)
