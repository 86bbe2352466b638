"""What happens before each tool call of an agent's CLI. Every check of such a call joins here."""

from clawmini.guard.tool_calls import ToolCall, shell_command
from clawmini.service.agent_calls import Caller
from clawmini.service.runtime import Runtime


async def objection(runtime: Runtime, caller: Caller, cli: str, call: ToolCall) -> str | None:
    """Why the tool may not run, in words for the agent, or None if it may."""
    shell_command(cli, call)
    return None
