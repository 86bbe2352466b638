import json
import shlex

from tests.chats.shared import Chat
from tests.support.processes import eventually

LITE = "clawmini-lite subagents"


def spawning(prompt, subagent_id, *options):
    return f"{LITE} spawn {shlex.quote(prompt)} --id {subagent_id} {' '.join(options)}"


class Family(Chat):
    """A shell agent, whose subagents run their prompts as shell commands too."""

    def spawn(self, prompt, subagent_id="kid", *options):
        return self.reply(spawning(prompt, subagent_id, *options))

    def result(self, prompt, *options, subagent_id="kid"):
        """What `wait` prints, and then its exit code."""
        waiting = f"{spawning(prompt, subagent_id, *options)} >/dev/null && {LITE} wait {subagent_id}; echo exit $?"
        return self.reply(waiting)

    def subagent(self, subagent_id="kid"):
        return self.claw.api("GET", f"/api/subagents/{subagent_id}?chat={self.id}")

    def tail(self, subagent_id="kid"):
        return self.claw.api("GET", f"/api/subagents/{subagent_id}/tail?chat={self.id}&limit=0")

    def own(self, options=""):
        return json.loads(self.reply(f"{LITE} list --json {options}"))

    def card(self):
        return eventually(lambda: self.lines("policy"))[-1]

    def notifications(self):
        self.settle()
        return [said for said in self.said() if said.startswith("<notification>")]
