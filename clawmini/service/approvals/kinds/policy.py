"""A request to run a policy. Any other kind that pins an `Action` can build on `Running`."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from clawmini.config.schema import resolved
from clawmini.config.workspace import WORKSPACE_VARIABLE
from clawmini.core import actions, limits, text
from clawmini.core.card_layout import INDENT, field
from clawmini.core.content import Action, File, Result
from clawmini.core.errors import Refused
from clawmini.core.events import ActionOutcome, RequestOpened, Scope
from clawmini.core.state import Request
from clawmini.sandbox.confinement import Shown
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Launch
from clawmini.service.approvals import cards, pinning
from clawmini.service.approvals.kinds import Ending, Kind
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import egress, runs
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import digest_of_file

PLACES = {
    "host": "on the host, outside the sandbox",
    "none": "on the host, because this agent has no sandbox",
    "bubblewrap": "in the agent's sandbox",
    "macos": "in the agent's sandbox",
    "macos-proxy": "in the agent's sandbox",
    "prefix": "in the agent's environment",
}


class Running(Kind[Action]):
    content = Action

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Action, *, whole: bool) -> list[str]:
        request_id, action = filed.request, pinned
        lines = [cards.title(filed, f"to run {filed.name}")]
        if action.description:
            lines.append(field("Policy", text.visible(action.description)))
        lines.append(field("Command", text.command_line(pinning.command_words(runtime, request_id, action))))
        lines.append(field("Runs", f"{PLACES[action.place]}, once, for up to {text.duration(action.timeout)}"))
        if action.directory is None:
            lines.append(field("Directory", "a new, empty one"))
        else:
            lines.append(field("Directory", text.quote(str(runtime.workspace.root / action.directory))))
            lines.append(INDENT + "The agent can write there. Its other files are not pinned, and may change.")
        lines += [field("Script", cards.identity(script.file)) for script in action.scripts if not script.copied]
        copies = [(f"{text.visible(name)} = ", file, "File") for name, file in action.files.items()]
        copies += [("", script.file, "Script") for script in action.scripts if script.copied]
        room = limits.ALL_PREVIEWS_CHARACTERS
        for name, file, label in copies:
            quoted, used = cards.quoted(
                runtime, file, None if whole else min(room, limits.PREVIEW_CHARACTERS), request_id
            )
            lines += [field(label, name + cards.identity(file)), *quoted]
            room -= used
        if action.callback:
            lines.append(field("Then", f"{text.quote(action.callback)} runs as the agent, with the outcome"))
        return lines

    def words(self, filed: RequestOpened, pinned: Action) -> list[str]:
        return list(pinned.args)

    def files(self, pinned: Action) -> dict[str, File]:
        return pinned.files

    def edit(
        self, runtime: Runtime, filed: RequestOpened, pinned: Action, args: list[str] | None, files: dict[str, bytes]
    ) -> Action | None:
        settings = runtime.settings.current()
        pinner = pinning.Pinner(runtime, settings.agent(filed.agent), known_secrets(runtime, settings))
        return pinner.edit(pinned, args, files)

    async def run(
        self, runtime: Runtime, request: Request, pinned: Action, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        return await _run(runtime, request, pinned, stop, confirm)


class Policy(Running):
    def approving(self, runtime: Runtime, filed: RequestOpened, scope: Scope | None) -> Callable[[], None] | None:
        # What runs is the pinned definition, but a policy that the user has since removed is not run at all.
        if filed.name not in runtime.settings.current().agent(filed.agent).policies:
            raise Refused(
                f"The policy {filed.name!r} no longer exists. Put it back, or reject request {filed.request}."
            )
        return None


KIND = Policy()


async def _run(
    runtime: Runtime, request: Request, action: Action, stop: asyncio.Future[None], confirm: Confirm
) -> Ending:
    with contextlib.ExitStack() as stack:
        try:
            secrets = known_secrets(runtime, runtime.settings.current())
            run = stack.enter_context(runs.new_run(runtime, action.timeout, secrets, stop))
            run.confirm = confirm
            launch = await (_on_host if action.place == "host" else _as_agent)(runtime, request, action)
            directory = stack.enter_context(_directory(runtime, action, run.folder))
            if action.files or action.scripts or action.place != "host":  # A sandbox mounts even an empty folder.
                await asyncio.to_thread(_lay_out, runtime, request.id, action)
        except (Refused, OSError) as error:
            return Ending("failed", Result(error=f"It was not run. {error}"))
        ended = await runtime.runner.run(launch, run, directory)
        outcome, error_text = _judge(ended, action)
        stdout, stderr = await runs.stored(runtime, ended.stdout), await runs.stored(runtime, ended.stderr)
        return Ending(outcome, Result(stdout, stderr, error_text), ended.shell_code)


def _lay_out(runtime: Runtime, request_id: str, action: Action) -> None:
    """Write the pinned copies, and check that the scripts which run in place are still those that were shown."""
    folder = pinning.copies_folder(runtime, request_id)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    scripts = [script.file for script in action.scripts]
    for file in action.copies():
        path = folder / actions.copy_path(action, file)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(runtime.blobs.get(file.digest))
        path.chmod(0o755 if file in scripts else 0o644)
    for script in action.scripts:
        path = runtime.workspace.root / script.file.path
        if not script.copied and not (path.is_file() and digest_of_file(path) == script.file.digest):
            raise Refused(f"The script {text.quote(str(path))} has changed since it was shown. Ask again.")


@contextlib.contextmanager
def _directory(runtime: Runtime, action: Action, scratch: Path) -> Iterator[int]:
    place = Confined(scratch if action.directory is None else runtime.workspace.root)
    with place.folder(action.directory or "empty", create=action.directory is None) as descriptor:
        yield descriptor


async def _on_host(runtime: Runtime, request: Request, action: Action) -> Launch:
    territory = runtime.settings.current().territory
    words, folders = pinning.command_words(runtime, request.id, action), pinning.search_path(runtime, territory)
    if "/" not in words[0]:
        pinned = (str(runtime.workspace.root / s.file.path) for s in action.scripts if s.position == 0)
        program = next(pinned, None) or pinning.find_program(territory, folders, words[0])
        if program is None:
            raise Refused(f"The program {text.quote(words[0])} is not on the server's PATH. Install it there.")
    else:
        program = words[0]
    env = {
        **runtime.host_variables,
        "PATH": folders,
        WORKSPACE_VARIABLE: str(runtime.workspace.root),
        "CLAWMINI_PYTHON": sys.executable,
    }
    env.pop("PWD", None)
    return Launch([program, *words[1:]], env)


async def _as_agent(runtime: Runtime, request: Request, action: Action) -> Launch:
    agent = runtime.settings.current().agent(request.filed.agent)
    directory = runtime.workspace.root / (action.directory or "")
    pinned = (action.environment, action.place)
    if (agent.environment.name, agent.environment.kind) != pinned or not directory.is_relative_to(agent.directory):
        raise Refused("The agent's environment or directory has changed since the request was shown. Ask again.")
    await runs.prepare(runtime, agent)
    copies = Shown(pinning.COPIES_NAME, pinning.copies_folder(runtime, request.id))
    words = pinning.command_words(runtime, request.id, action)
    named = resolved(agent.file.env, runtime.host_variables)
    return runtime.confinement.launch(
        agent, words, named, [copies], directory=directory, network=egress.without_keys(runtime, agent)
    )


def _judge(ended: Exit, action: Action) -> tuple[ActionOutcome, str]:
    if ended.how == "timed_out":
        return "failed", f"It timed out after {text.duration(action.timeout)}, the policy's `timeout`, and was killed."
    if ended.how == "stopped":
        return "unknown", f"It was cut off, because {runs.SHUT_DOWN}."
    if ended.how == "lost":
        return "unknown", f"It {ended.error}."
    if ended.how == "unstarted" or (ended.code or 0) < 0:
        return "failed", f"It {ended.describe()}."
    return "succeeded" if ended.succeeded else "failed", ""
