"""The options and warnings that `init` and `agents add` share."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from clawmini.agents.install import Step
from clawmini_cli.output import warn

Command = TypeVar("Command", bound=Callable[..., Any])

_MODEL = click.option("--model", metavar="NAME", help="Its model. For opencode and pi, PROVIDER/MODEL.")
_BASE_URL = click.option("--base-url", metavar="URL", help="A local or other server to use instead of the provider.")
_KEY = click.option("--key-stdin", is_flag=True, help="Read its API key from standard input, and store it as a secret.")


def backend_options(command: Command) -> Command:
    return _MODEL(_BASE_URL(_KEY(command)))


def warn_of_kept_files(steps: Iterable[Step], agent_id: str) -> None:
    for step in steps:
        if step.action == "skip":
            warn(
                f"Warning: {step.path} was there already, and is kept. `agents add --force` would have overwritten it."
            )
        elif step.action == "own":
            warn(
                f"Warning: the agent has instructions of its own in {step.path}, so the persona is left out. "
                f"`clawmini agents refresh {agent_id} --accept` overwrites them with it."
            )
