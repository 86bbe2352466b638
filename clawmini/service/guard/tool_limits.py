"""The hook's check of a CLI's own tools, in a turn that is limited to some. Not every CLI can hide each of them."""

from clawmini.agents.tool_calls import ToolCall
from clawmini.core import allowed_tools, guard
from clawmini.core.content import Guarded
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.guard import guarding
from clawmini.service.runtime import Runtime


async def objection(runtime: Runtime, caller: Caller, cli: str, call: ToolCall, tools: tuple[str, ...]) -> str | None:
    """An integration's tool passes here, and the gateway decides."""
    from clawmini.agents.drivers import DRIVERS

    name = allowed_tools.our_name(call.tool_name)
    if name not in allowed_tools.BUILT_IN or name in tools or DRIVERS[cli].also_serves.get(name) in tools:
        return None
    rules = await guarding.rules_digest(runtime, caller, guard.NOT_IN_SKILLS, tools)
    findings = [guard.Finding("deny", guard.NOT_IN_SKILLS)]
    await guarding.judge(runtime, caller, guard.Call("tool", (name,)), findings, rules, Guarded(name, call.tool_input))
    return f"Not run: this turn has only these tools: {', '.join(tools) or 'none'}. Say in your reply what is needed."
