"""What happens before each tool call of an agent's CLI. Every check of such a call joins here."""

from clawmini.guard.tool_calls import ToolCall, shell_command
from clawmini.service.agent_calls import Caller
from clawmini.service.runtime import Runtime


async def objection(runtime: Runtime, caller: Caller, cli: str, call: ToolCall) -> str | None:
    """Why the tool may not run, in words for the agent, or None if it may."""
    command = shell_command(cli, call)
    if command is None:
        return None
    permissions, restrictions = runtime.settings.current().agent(caller.agent.id).permissions, caller.turn.restrictions
    if not (permissions.rules or permissions.restricts or (restrictions and restrictions.tools is not None)):
        return None
    from clawmini.service import shell_commands

    return await shell_commands.objection(runtime, caller, command, permissions)
