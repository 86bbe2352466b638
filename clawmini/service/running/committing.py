"""The turn that /commit calls for: Git stages in the sandbox, a model words the message, and the user is asked."""

import asyncio
import contextlib
import posixpath
import shlex
from dataclasses import replace
from typing import NamedTuple

from clawmini.agents import plans
from clawmini.core import commit_message, limits, text, turns
from clawmini.core import events as e
from clawmini.core.decision import Decision
from clawmini.core.errors import NotFound, Refused
from clawmini.core.state import Chat
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.runner import Exit
from clawmini.service.admin import skills
from clawmini.service.approvals import filing
from clawmini.service.approvals.kinds import commit, pinned_by
from clawmini.service.running import attempts
from clawmini.service.running.stage import Attempt, Stage

_NO_REPOSITORY, _CONFLICTS = 3, 4
_COMPLAINT_BYTES = 1000
_DIFF = "git -c core.quotePath=false diff --cached --no-color --no-ext-diff --no-textconv --find-renames"
# Git may not look above the agent's directory, where the user's own repository can lie.
_ENTER = f'own=$(pwd -P); export GIT_CEILING_DIRECTORIES="${{own%/*}}"\ncd -- {{folder}} || exit {_NO_REPOSITORY}\n'
# The arguments leave out what clawmini has put into the agent's directory. Staging would mark a conflict as resolved.
_STAGE = f"""\
command -v git >/dev/null || {{ echo "Git is not installed where the agent runs." >&2; exit 1; }}
top=$(git rev-parse --show-toplevel) && cd "$top" || exit {_NO_REPOSITORY}
[ "$(pwd -P)" = "$own" ] || set --
git diff --name-only -z --diff-filter=U | xargs -0 grep -lsE '^(<{{7}}|>{{7}}) ' -- /dev/null |
    grep . >&2 && exit {_CONFLICTS}
set -e
git add --update
git ls-files -z --others --exclude-standard "$@" | git update-index --add -z --stdin
git diff --cached --quiet && exit
{commit.STATE} || exit
{commit.AUTHOR}
git var GIT_AUTHOR_IDENT
{_DIFF} --stat=100 --stat-graph-width=10 --stat-count={limits.COMMIT_FILES_SHOWN}
"""
# One huge file must not use up what is kept of the output.
_PATCH = (
    f"{_DIFF} | cut -b -500 | "
    f"awk '/^diff --git / {{ n = 0 }} n <= {limits.COMMIT_DIFF_CHARACTERS} {{ n += length($0) + 1; print }}'"
)


class _Staged(NamedTuple):
    state: str
    author: str
    stat: str


async def _git(stage: Stage, folder: str, script: str) -> Exit:
    command = _ENTER.replace("{folder}", shlex.quote(f"./{folder}")) + script
    return await stage.execute(next(plans.distinct(stage.caller.agent.file)), command, stage.message_file)


def _ours(stage: Stage) -> list[str]:
    """What clawmini itself puts into an agent's directory is no change of the agent's, unless Git already tracks it."""
    agent, manifest = stage.caller.agent, stage.runtime.settings.last().manifest
    copies = [f"{folder}/{name}" for folder in skills.folders_of(agent) for name in manifest.skills]
    saved = ["tmp/stdout-*.txt", "tmp/stderr-*.txt", "tmp/screenshot-*.png"]
    places = [*copies, posixpath.normpath(agent.file.files), *saved]
    return [f"--exclude=/{place}" for place in places]


def _answer(stage: Stage, ended: Exit, words: str) -> Attempt:
    reply = Capture(stage.run.folder, stage.run.secrets)
    reply.feed(words.encode())
    reply.finish()
    return Attempt("git add", ended, reply)


async def _ask_model(stage: Stage, prompt: str) -> Attempt:
    file = stage.caller.agent.file
    above = {name: value for name, value in stage.above.items() if name != "SESSION_ID"}
    if file.commit_model:
        above[plans.MODEL] = file.model_shorthands.get(file.commit_model, file.commit_model)
    stage.message_file.write_bytes(prompt.encode())
    aside = replace(stage, below={"CLAW_CLI_MESSAGE": prompt}, above=above, outfit=None)
    return await attempts.until_success(aside, None)


async def _offer(stage: Stage, folder: str, staged: _Staged, message: str) -> str:
    runtime, caller, turn = stage.runtime, stage.caller, stage.caller.turn
    action = await asyncio.to_thread(commit.pin, runtime, caller, folder, *staged, commit_message.command(message))
    rules = await asyncio.to_thread(filing.store_rules, runtime, {})

    def draft(request_id: str, _: Chat) -> e.RequestOpened:
        expires_at = runtime.clock() + limits.REQUEST_SECONDS * 1000
        return e.RequestOpened(
            request_id, "commit", "commit", turn.agent, turn.session, turn.id, expires_at, "ask", rules
        )

    async def cancel_earlier(chat: Decision[Chat]) -> None:
        """The cards that still wait for the same folder would fail, or commit the same changes under older words."""
        for request in [it for it in chat.state.pending if it.filed.kind == "commit"]:
            with contextlib.suppress(NotFound):
                if (await pinned_by(runtime, request)).directory == action.directory:
                    chat.emit(e.RequestCancelled(request.id, "replaced"), cause=turn.id)

    opened = await filing.file(runtime, runtime.actor, caller.chat, draft, action, cancel_earlier)
    assert opened is not None
    return opened.request


async def draft(stage: Stage, chat: Chat, folder: str) -> Attempt:
    turns.check_may_file(chat, stage.caller.turn.id)
    staging = await _git(stage, folder, f"set -- {shlex.join(_ours(stage))}\n{_STAGE}")
    if staging.how != "exited":
        return _answer(stage, staging, "")
    if not staging.succeeded:
        complaint = text.harmless(staging.stderr.text(_COMPLAINT_BYTES).strip())
        place = "The agent's directory" if folder == "." else text.quote(folder)
        causes = {
            _NO_REPOSITORY: f"{place} is no Git repository. Name one with /commit FOLDER, or have the agent make one.",
            _CONFLICTS: "Nothing was staged. Resolve the conflicts in these files first:",
        }
        raise Refused(f"{causes.get(staging.code or 0, 'Git failed.')}\n{complaint}")
    if not staging.stdout.size:
        return _answer(stage, staging, "There is nothing to commit.")
    state, ident, *stat = staging.stdout.text(limits.OUTPUT_IN_LOG_BYTES).splitlines()
    staged = _Staged(state, ident.rsplit(" ", 2)[0], "\n".join(stat))

    patch = await _git(stage, folder, _PATCH)
    asked = await _ask_model(stage, commit_message.prompt(staged.stat, patch.stdout.text()))
    if not asked.succeeded:
        return replace(asked, external_id=None)
    message = commit_message.taken_from(asked.reply.text())
    request_id = await _offer(stage, folder, staged, message or "chore: update files")
    words = f"Staged: {stat[-1].strip()}. Request {request_id} has the commit."
    if message is None:
        words += " The agent gave no Conventional Commit message, so edit the one that stands in."
    return replace(_answer(stage, asked.exit, words), command=asked.command, has_result=True)
