"""The commit that /commit offers. It runs as the agent, with no network, on the very changes that were shown."""

from clawmini.config.policies import Policy
from clawmini.core import limits, text
from clawmini.core.content import Action
from clawmini.core.events import RequestOpened
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import cards, pinning
from clawmini.service.approvals.kinds.command import command_rows
from clawmini.service.approvals.kinds.policy import PLACES, Running
from clawmini.service.runtime import Runtime

# A sandbox does not have the user's own Git settings, so the repository's may name nobody.
AUTHOR = (
    'git -c user.useConfigOnly=true var GIT_AUTHOR_IDENT >/dev/null 2>&1 || [ -z "$GIT_COMMITTER_NAME" ] || '
    'export GIT_AUTHOR_NAME="$GIT_COMMITTER_NAME" GIT_AUTHOR_EMAIL="$GIT_COMMITTER_EMAIL"'
)
# On another parent, the same tree is other changes. The branch is hashed, since its name may be any bytes.
STATE = (
    "tree=$(git write-tree) && "
    'echo "$tree $(git rev-parse -q --verify HEAD) $(git symbolic-ref -q HEAD | git hash-object --stdin)"'
)
_IF_AS_SHOWN = f"""\
[ "$({STATE})" = "$1" ] ||
    {{ echo "Other changes are staged now, or on another commit or branch. Send /commit again." >&2; exit 1; }}
{AUTHOR}
eval "$2"\
"""


def pin(runtime: Runtime, caller: Caller, folder: str, state: str, author: str, stat: str, command: str) -> Action:
    """`state` is what STATE printed. This waits for the disk."""
    policy = Policy(
        name="commit",
        description=f"{author}\n{stat}",
        command="sh",
        args=("-c", _IF_AS_SHOWN, "commit", state),
        environment="sandbox",
        allow_help=False,
        auto_approve=False,
        trust_directory=False,
        timeout=limits.ACTION_SECONDS,
        expires_after=limits.REQUEST_SECONDS,
    )
    return pinning.Pinner(runtime, caller.agent, caller.secrets).pin(policy, "ask", [command], {}, folder, None)


class Commit(Running):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Action, *, whole: bool) -> list[str]:
        author, _, stat = pinned.description.partition("\n")
        return [
            f"Request {filed.request}: a commit in the repository of the agent {filed.agent}",
            *command_rows(pinned.args[0]),
            cards.field("Runs", f"{PLACES[pinned.place]}, once, with the repository's hooks. Nothing is pushed"),
            cards.field("Directory", text.quote(str(runtime.workspace.root / (pinned.directory or "")))),
            cards.field("Author", text.visible(author)),
            cards.field("Changes", "these. If others are staged by then, nothing runs"),
            *cards.behind_a_bar(stat),
            cards.field("Edit", f"/edit {filed.request} COMMAND runs your own command in its place, at once"),
        ]


KIND = Commit()
