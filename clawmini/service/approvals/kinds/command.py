"""A request for a yes to a shell command, which the agent's CLI then runs itself."""

from clawmini.core import limits, text
from clawmini.core.card_layout import behind_a_bar, field
from clawmini.core.content import Guarded
from clawmini.core.events import RequestOpened
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Kind
from clawmini.service.runtime import Runtime


def command_rows(command: str) -> list[str]:
    if "\n" in command:
        return [field("Command", "these lines"), *behind_a_bar(command)]
    return [field("Command", text.visible(command))]


class Command(Kind[Guarded]):
    """The content's `arguments` say why the user is asked, and where the command would run."""

    content = Guarded

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Guarded, *, whole: bool) -> list[str]:
        place = "in the agent's sandbox" if pinned.arguments["confined"] else "on the host: this turn has no sandbox"
        return [
            cards.title(filed, "to run a command"),
            *command_rows(pinned.name),
            field("Directory", text.quote(pinned.directory)),
            field("Runs", place),
            field("Asked by", pinned.arguments["reason"]),
            field("Waits", f"for up to {text.duration(limits.COMMAND_ANSWER_SECONDS)}, and is then denied"),
        ]

    def words(self, filed: RequestOpened, pinned: Guarded) -> list[str]:
        return [pinned.name]


KIND = Command()
