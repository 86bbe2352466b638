"""The roles of a server process. Each of ROLES is needed, `web` never, and an adapter's once it has settings."""

from clawmini.core.errors import Refused

ROLES = ("api", "turns", "policies", "projector", "scheduler")
ADAPTERS = ("discord", "telegram")
ALL_ROLES = (*ROLES, "web", *ADAPTERS)
_GROUPS = {"daemon": ROLES}
_UNSUPPORTED = ("google-chat",)


def _named(names: str, *, strict: bool) -> set[str]:
    roles: set[str] = set()
    for name in filter(None, (name.strip().removeprefix("adapter-") for name in names.split(","))):
        if name in ALL_ROLES or name in _GROUPS:
            roles.update(_GROUPS.get(name, (name,)))
        elif strict or name not in _UNSUPPORTED:
            what = "is not supported" if name in _UNSUPPORTED else "does not exist"
            raise Refused(f"The role {name!r} {what}. Choose from: {', '.join([*ALL_ROLES, *_GROUPS])}.")
    return roles


def choose(only: str | None, exclude: str | None) -> list[str]:
    """The roles that two lists, with commas between the names, leave."""
    roles = (set(ALL_ROLES) if only is None else _named(only, strict=True)) - _named(exclude or "", strict=False)
    if not roles:
        raise Refused(f"That leaves no role to run. Choose from: {', '.join(ALL_ROLES)}.")
    return [role for role in ALL_ROLES if role in roles]
