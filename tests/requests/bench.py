"""One running workspace for many tests, in which each test has an agent, a chat and policies of its own."""

import itertools
import re
import shlex

from tests.support.installation import Installation
from tests.support.processes import eventually

_numbers = itertools.count(1)


def running(tmp_path_factory, environment="bubblewrap", prepare=lambda claw: None):
    claw = Installation(tmp_path_factory.mktemp("shared") / "mon café")
    try:
        claw.init(environment)
        prepare(claw)
        yield claw.up()
    finally:
        claw.close()


class Desk:
    """A new shell agent, and the user who talks to it."""

    def __init__(self, claw, **settings):
        self.claw = claw
        self.name = f"desk{next(_numbers)}"
        self.directory = claw.add_agent(self.name, **settings)

    def policy(self, command, *args, **keys):
        name = f"policy{next(_numbers)}"
        self.claw.add_policy(name, str(command), *map(str, args), **keys)
        return name

    def write(self, name, content, mode=None):
        return self.claw.write(self.directory / name, content, mode)

    def sh(self, command):
        return self.claw.reply(command, self.name)

    def start(self, command):
        self.claw.send(command, self.name, wait=False)

    def refused(self, command):
        """What a command that must exit with 1 says. It must leave no card."""
        cards = len(self.cards())
        said, _, code = self.sh(f'{command}\necho "exit $?"').rpartition("exit ")
        assert code == "1", said
        assert "Traceback" not in said
        assert len(self.cards()) == cards
        return said

    def ask(self, arguments, before=":"):
        said = self.sh(f"{before}; clawmini-lite request {arguments}; :")
        assert "Request ID" in said, said
        return re.search(r"Request ID: (\w+)", said)[1]

    def outcome(self, request_id, **edits):
        return self.claw.approve(request_id, **edits)["outcome"]

    def run(self, arguments, before=":"):
        return self.outcome(self.ask(arguments, before))

    def cards(self):
        return [line for line in self.claw.transcript(self.name, "policy") if line["status"] == "pending"]

    def next_card(self, seen=0):
        return eventually(lambda: self.cards()[seen:])[0]["requestId"]

    def notice(self, command):
        """What clawmini itself answers to a chat command."""
        self.claw.send(command, self.name, wait=False)
        lines = self.claw.transcript(self.name)
        asked = max(at for at, line in enumerate(lines) if line["role"] == "user")
        return next(line["content"] for line in lines[asked:] if line["role"] == "system")

    def said(self):
        """The agent's messages, once it is idle."""
        self.claw.settle(self.name)
        return [line["content"] for line in self.claw.transcript(self.name, "agent")]

    def told(self, request_id):
        """The outcomes that the agent was given as messages. A shell agent shows each."""
        return [said for said in self.said() if said.startswith(f"Request {request_id} ")]

    def status(self, request_id):
        return self.claw.request(request_id)["status"]

    def counter(self, **keys):
        """A policy that notes its argument at each run, and a function that reads the notes."""
        notes = self.claw.root / f"{self.name}.notes"
        policy = self.policy("sh", "-c", 'echo "$1" >> "$0"', notes, **keys)
        return policy, lambda: notes.read_text().split() if notes.exists() else []

    def python(self, code):
        return self.sh(f"python3 -c {shlex.quote(code)}")


def gate(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"
