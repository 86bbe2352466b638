"""What happens before each tool call of an agent's CLI. Every check of such a call joins here."""

from clawmini.agents.tool_calls import ToolCall, shell_command
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.guard import tool_limits
from clawmini.service.runtime import Runtime


async def objection(runtime: Runtime, caller: Caller, cli: str, call: ToolCall) -> str | None:
    """Why the tool may not run, in words for the agent, or None if it may."""
    command = shell_command(cli, call)
    tools = caller.turn.restrictions.tools if caller.turn.restrictions else None
    if command is None:
        return None if tools is None else await tool_limits.objection(runtime, caller, cli, call, tools)
    permissions = runtime.settings.current().agent(caller.agent.id).permissions
    if not (permissions.rules or permissions.restricts or tools is not None):
        return None
    from clawmini.service.guard import shell_commands

    return await shell_commands.objection(runtime, caller, command, permissions)
