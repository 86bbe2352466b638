"""A workspace with a fake of each platform. Turns and each adapter have a process of their own, to be killed."""

import itertools
import json

from tests.adapters.fake_discord import FakeDiscord
from tests.adapters.fake_telegram import FakeTelegram
from tests.support.installation import Installation
from tests.support.processes import eventually, kill

FAKES = {"discord": FakeDiscord, "telegram": FakeTelegram}
SILENT = "true"


class Rig:
    def __init__(self, root):
        self.claw = Installation(root).init("none")
        self.claw.add_policy("count", "sh", "-c", 'echo ran >> "$0"; echo counted')
        self.claw.add_policy("nothing", "true")
        self.fakes = {name: kind().start() for name, kind in FAKES.items()}
        self.pids = {}
        self.numbers = itertools.count()
        self._used_chats = []

    def __enter__(self):
        self.claw.serve("api,policies,projector,scheduler")
        self.start("turns")
        return self

    def __exit__(self, *_):
        self.claw.close()
        for fake in self.fakes.values():
            fake.stop()

    def configure(self, fake, **keys):
        self.claw.write(f".clawmini/adapters/{fake.name}/config.json", fake.config(**{"chatId": "main", **keys}))

    def start_all(self):
        for fake in self.fakes.values():
            self.configure(fake, maxAttachmentSizeMB=0.01, visibility={"threadLog": {"editDebounceMs": 0}})
        self.mend()

    def start(self, role):
        self.pids[role] = self.claw.serve(role)

    def kill(self, role):
        kill(self.pids.pop(role))  # Not its children: Redis is one, if this process has started it again.

    def health(self, fake):
        return self.claw.api("GET", "/api/status")["adapters"].get(fake.name, {"state": None})

    def until(self, fake, state):
        return eventually(lambda: (health := self.health(fake))["state"] == state and health)

    def violations(self):
        return [fake.violations.pop() for fake in self.fakes.values() for _ in list(fake.violations)]

    def mend(self):
        for fake in self.fakes.values():
            fake.come_back()
        for role in {"turns", *self.fakes} - set(self.pids):
            self.start(role)
        while self._used_chats:  # Or a turn that ends late would add events and posts to the next test's.
            self.claw.settle(self._used_chats.pop())
        for fake in self.fakes.values():
            self.until(fake, "connected")
            # That state outlasts a short outage, and Discord has no way to catch up on a channel that it never saw.
            eventually(lambda fake=fake: fake.is_heard)
        assert not self.violations()

    def new_chat(self, command=None):
        """Without a `command`, its agent runs each message in a shell."""
        chat = f"chat{next(self.numbers)}"
        self.claw.add_agent(chat, command)
        self._used_chats.append(chat)
        return chat

    def room(self, fake, command=None, chat=None):
        return Room(self.claw, fake, chat or self.new_chat(command))

    def logs(self, role="*"):
        return "".join(path.read_text() for path in self.claw.workspace.logs.glob(f"{role}.log*"))


class Room:
    """A new channel, bound to a chat."""

    def __init__(self, claw, fake, chat):
        self.claw, self.fake, self.chat = claw, fake, chat
        self.channel = fake.new_channel()
        self.directory = claw.root / chat
        self.say(f"/chat {chat}")
        eventually(lambda: fake.messages(self.channel, "now shows"))
        eventually(self.outcomes)  # An adapter that is stopped before it has recorded a post sends it again.

    def outcomes(self):
        """Of the deliveries to this channel, from the answer to its /chat on."""
        with self.claw.redis() as client:
            entries = client.xrange(self.claw.key(f"adapter:{self.fake.name}"))
        events = (json.loads(fields[b"event"])["event"] for _, fields in entries)
        return [one["outcome"] for one in events if one["type"] == "DeliveryEnded" and one["channel"] == self.channel]

    def catch_up(self):
        """Return once the adapter has been through all that is in the log now."""
        before = len(self.posted)
        self.say("/chat")
        eventually(lambda: any("(this channel)" in message.text for message in self.posted[before:]))

    def say(self, text, **options):
        return self.fake.say(text, self.channel, **options)

    @property
    def posted(self):
        return self.fake.messages(self.channel)[1:]

    def shows(self, text):
        return eventually(lambda: [message for message in self.posted if text in message.text])[0]

    def heard(self, last):
        """The chat's messages from the user, once one of them holds `last`."""

        def lines():
            found = [line["content"] for line in self.claw.transcript(self.chat, "user")]
            return any(last in line for line in found) and found

        return eventually(lines)

    def answer(self, text):
        """Have the shell agent reply with this."""
        (self.directory / "reply.txt").write_text(text)
        self.claw.reply("cat reply.txt", self.chat)

    def ask(self, arguments):
        """Have the shell agent file a request, with no reply."""
        self.claw.reply(f"clawmini-lite request {arguments} > asked.txt", self.chat)
        return (self.directory / "asked.txt").read_text().partition("Request ID: ")[2].split()[0]

    def card(self):
        return eventually(lambda: [message for message in self.posted if message.buttons])[-1]
