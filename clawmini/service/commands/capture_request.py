"""/capture-request."""

from clawmini.config.agents import Agent
from clawmini.core.decision import Decision
from clawmini.core.events import CaptureSwitched
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.context import files
from clawmini.service.runtime import Runtime

_ARMED = "The next turn's request to the model will be saved, with a report. Send a message, or /capture-request off."
_USAGE = """\
/capture-request          Save this chat's next request to the model, and report what fills its context
/capture-request off      Do not save it after all
/capture-request status   Show whether one is awaited, and where the last report is
/capture-request delete   Delete this chat's last capture"""


def without_proxy(agent: Agent, *, sandbox_is_off: bool) -> str:
    """Why its requests cannot be seen, and the fix."""
    if sandbox_is_off:
        return "With the sandbox off, requests do not pass the proxy. Send /sandbox on, and then /capture-request."
    return (
        f"{agent.id} runs in the environment {agent.environment.name!r}, where requests do not pass the proxy. "
        "On the server, run `clawmini environments enable bubblewrap`, or `macos-proxy` on a Mac."
    )


async def handling(runtime: Runtime, call: Call) -> Handling:
    report = files.folder_of(runtime.workspace, call.chat_id) / files.REPORT

    def arm(chat: Decision[Chat], message: int) -> str:
        agent, state = runtime.settings.current().agent(call.agent_id), chat.state
        is_off = state.grants_of(call.agent_id, call.session_of(state)).sandbox_is_off and not state.ask_mode
        if is_off or not agent.environment.has_proxy:
            return f"Nothing can be captured. {without_proxy(agent, sandbox_is_off=agent.environment.has_proxy)}"
        if not state.capture:
            chat.emit(CaptureSwitched(on=True), cause=message)
        return _ARMED

    def disarm(chat: Decision[Chat], message: int) -> str:
        if chat.state.capture:
            chat.emit(CaptureSwitched(on=False), cause=message)
        return "No request will be saved."

    def status(chat: Decision[Chat], _: int) -> str:
        now = _ARMED if chat.state.capture else "No request will be saved. /capture-request saves the next."
        return f"{now}\nThe last report: {report}" if report.exists() else now

    match call.argument.lower():
        case "" | "on":
            return Handling(arm)
        case "off":
            return Handling(disarm)
        case "status":
            return Handling(status)
        case "delete" if report.parent.exists():
            return saying("This chat's capture is deleted.", lambda: files.delete(runtime.workspace, call.chat_id))
        case "delete":
            return saying("This chat has no capture.")
    return saying(_USAGE)
