"""The commit that /commit offers. It runs as the agent, with no network, on the very changes that were shown."""

import shlex

from clawmini.config.policies import Policy
from clawmini.core import text
from clawmini.core.card_layout import behind_a_bar, field
from clawmini.core.content import Action
from clawmini.core.events import RequestOpened
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import pinning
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
# Git commits whatever is staged after the pre-commit hook. It has one folder of hooks, so this stands in for each.
_HOOK = """\
#!/bin/sh
unset GIT_CONFIG_PARAMETERS
hook="$(git rev-parse --git-path hooks)/${0##*/}"
[ -x "$hook" ] || exit 0
[ "${0##*/}" = pre-commit ] || exec "$hook" "$@"
shown=$(git write-tree) && "$hook" "$@" || exit
[ "$(git write-tree)" = "$shown" ] && exit
exec >&2
echo "Nothing was committed, because the pre-commit hook changed what is staged:"
git --no-pager diff --cached --stat "$shown"
echo "Send /commit again to see it all. If the hook does that each time, add --no-verify to the command."
exit 1
"""
_WATCH_HOOKS = f"""\
hooks=$(git rev-parse --git-path hooks)
if [ -x "$hooks/pre-commit" ]; then
    stand_ins=$(mktemp -d "$(git rev-parse --absolute-git-dir)/clawmini-hooks.XXXXXX") || exit
    trap 'rm -rf "$stand_ins"' EXIT
    printf %s {shlex.quote(_HOOK)} > "$stand_ins/pre-commit" && chmod +x "$stand_ins/pre-commit" || exit
    for hook in "$hooks"/*; do
        case $hook in *.sample | */pre-commit) ;; *) ln -s pre-commit "$stand_ins/${{hook##*/}}" || exit ;; esac
    done
    git() {{ command git -c core.hooksPath="$stand_ins" "$@"; }}
fi\
"""
_IF_AS_SHOWN = f"""\
[ "$({STATE})" = "$1" ] ||
    {{ echo "Other changes are staged now, or on another commit or branch. Send /commit again." >&2; exit 1; }}
{AUTHOR}
{_WATCH_HOOKS}
eval "$2"\
"""


def pin(runtime: Runtime, caller: Caller, folder: str, state: str, author: str, stat: str, command: str) -> Action:
    """`state` is what STATE printed. This waits for the disk."""
    policy = Policy("commit", f"{author}\n{stat}", "sh", ("-c", _IF_AS_SHOWN, "commit", state), "sandbox")
    return pinning.Pinner(runtime, caller.agent, caller.secrets).pin(policy, "ask", [command], {}, folder, None)


class Commit(Running):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Action, *, whole: bool) -> list[str]:
        author, _, stat = pinned.description.partition("\n")
        return [
            f"Request {filed.request}: a commit in the repository of the agent {filed.agent}",
            *command_rows(pinned.args[0]),
            field("Runs", f"{PLACES[pinned.place]}, once, with the repository's hooks. Nothing is pushed"),
            field("Directory", text.quote(str(runtime.workspace.root / (pinned.directory or "")))),
            field("Author", text.visible(author)),
            field("Changes", "these. If others are staged by then, nothing runs"),
            *behind_a_bar(stat),
            field("Edit", f"/edit {filed.request} COMMAND runs your own command in its place, at once"),
        ]


KIND = Commit()
