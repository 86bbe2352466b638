"""One running workspace for a whole folder of tests, in which each test has agents and chats of its own."""

import contextlib
import itertools
import sys

from tests.support.installation import Installation
from tests.support.processes import eventually

SERVER_SECRET = "s3cret-of-the-server"
WAIT_AT_GATE = "touch started; until [ -e gate ]; do sleep 0.02; done"

_numbers = itertools.count(1)


@contextlib.contextmanager
def running(tmp_path_factory):
    """Agents are in the real sandbox, but for those whose directory lies under `open`."""
    installation = Installation(tmp_path_factory.mktemp("shared") / "mon café")
    installation.env |= {"SERVER_API_KEY": SERVER_SECRET, "SERVER_COLOUR": "green"}
    try:
        installation.init()
        installation.configure(environments={"./": "bubblewrap", "./open": "none"})
        installation.up()
        yield installation
    finally:
        installation.close()


class Chat:
    """A new agent and its chat. Without commands, it is a shell."""

    def __init__(self, claw, command=None, *, confined=True, **keys):
        self.claw = claw
        self.id = f"chat{next(_numbers)}"
        if not confined:
            keys["directory"] = f"open/{self.id}"
        self.directory = claw.add_agent(self.id, command, **keys)

    def send(self, message, **fields):
        return self.claw.send(message, self.id, **fields)

    def reply(self, message, **fields):
        return self.claw.reply(message, self.id, **fields)

    def queue(self, message, **fields):
        return self.send(message, wait=False, **fields)

    def refusal(self, status, message, **fields):
        return self.claw.api("POST", f"/api/chats/{self.id}/messages", {"message": message, **fields}, status)["error"]

    def lines(self, role=None):
        return self.claw.transcript(self.id, role)

    def said(self, role="agent"):
        return [line["content"] for line in self.lines(role)]

    def state(self):
        return self.claw.state(self.id)

    def settle(self):
        self.claw.settle(self.id)

    def until_file(self, name="started"):
        eventually((self.directory / name).exists)

    def hold(self):
        """Start a turn of a shell agent that lasts until `release`."""
        receipt = self.queue(WAIT_AT_GATE)
        self.until_file()
        return receipt

    def release(self):
        (self.directory / "gate").touch()

    def use_routers(self, *routers):
        self.claw.write(f".clawmini/chats/{self.id}/settings.json", {"defaultAgent": self.id, "routers": routers})


def serve_with_limits(claw, **values):
    """Start a server in which some limits are lower, so that a test need not wait for them."""
    changes = "".join(f"limits.{name} = {value}; " for name, value in values.items())
    serve_after(claw, f"from clawmini.core import limits; {changes}")


def serve_after(claw, code):
    """Start a server that has run this code first."""
    claw.spawn(sys.executable, "-c", f"{code}\nfrom clawmini_cli.main import main; main()", "serve")
    claw.until_up()
