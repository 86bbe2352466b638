"""/help."""

from clawmini.core.commands import COMMANDS
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime


async def handling(runtime: Runtime, call: Call) -> Handling:
    lines = [f"{f'/{name} {arguments}':<22}  {purpose}" for name, (arguments, purpose) in COMMANDS.items()]
    if names := runtime.settings.expansion_names():
        lines.append(f"Your own: {', '.join(f'/{name}' for name in names)}")
    return saying("\n".join(lines))
