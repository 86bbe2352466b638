"""The ways in which an agent tries a turn: by its own settings first, and then by each fallback's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from clawmini.config.schema import AgentFile, Commands, EnvMap, Fallback
from clawmini.core import limits

MODEL = "MODEL"


@dataclass(frozen=True)
class Plan:
    """`number` is 0 for the agent's own settings. `has_own_model` says that no MODEL but that in `env` applies.

    `named_with_url` are the variables that were set beside `base_url`, and so are meant for that server.
    """

    commands: Commands
    env: EnvMap
    driver: str | None = None
    program: str | None = None
    base_url: str = ""
    number: int = 0
    has_own_model: bool = False
    named_with_url: frozenset[str] = frozenset()
    delay_ms: int = 0


def _fallback(first: Plan, fallback: Fallback, number: int) -> Plan:
    if fallback.driver:
        first = replace(first, commands=Commands())
    if fallback.driver not in (None, first.driver):  # One CLI's model, server and path mean nothing to another.
        env = {name: value for name, value in first.env.items() if name != MODEL}
        first = Plan(Commands(), env, fallback.driver, has_own_model=True)
    is_elsewhere = fallback.base_url not in (None, first.base_url)
    given = {name: value for name, value in msgspec.structs.asdict(fallback.commands).items() if value is not None}
    return replace(
        first,
        commands=msgspec.structs.replace(first.commands, **given),
        env={**first.env, **fallback.env},
        base_url=first.base_url if fallback.base_url is None else fallback.base_url,
        named_with_url=frozenset(fallback.env) | (frozenset() if is_elsewhere else first.named_with_url),
        number=number,
        has_own_model=first.has_own_model or MODEL in fallback.env,
    )


def distinct(file: AgentFile) -> Iterator[Plan]:
    yield (
        first := Plan(
            file.commands, file.env, file.driver, file.program, file.base_url or "", named_with_url=frozenset(file.env)
        )
    )
    for number, fallback in enumerate(file.fallbacks, 1):
        yield _fallback(first, fallback, number)


def with_retries(file: AgentFile) -> Iterator[Plan]:
    plans = distinct(file)
    yield next(plans)
    for plan, fallback in zip(plans, file.fallbacks, strict=True):
        for retry in range(fallback.retries + 1):
            yield replace(plan, delay_ms=int(min(fallback.delay_ms * 2**retry, limits.RETRY_DELAY_SECONDS * 1000)))
