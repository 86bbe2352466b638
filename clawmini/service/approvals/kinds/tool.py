"""A request to call one tool of an integration, with the arguments that it pins."""

import asyncio
import json

from clawmini.core import limits
from clawmini.core.card_layout import behind_a_bar, field
from clawmini.core.content import Result, ToolUse
from clawmini.core.errors import Refused
from clawmini.core.events import RequestOpened
from clawmini.core.integration import confirmed_by
from clawmini.core.state import Request
from clawmini.sandbox.capture import Capture
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Ending, Kind
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import runs
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime


class Tool(Kind[ToolUse]):
    content = ToolUse

    def card(self, runtime: Runtime, filed: RequestOpened, pinned: ToolUse, *, whole: bool) -> list[str]:
        arguments = json.dumps(pinned.arguments, indent=2, ensure_ascii=False)
        return [
            cards.title(filed, f"to call {pinned.tool} of {pinned.integration}"),
            *behind_a_bar(pinned.card),
            field("Arguments", "exactly these"),
            *behind_a_bar(arguments),
            field("Runs", "outside the sandbox, once, with the integration's credentials"),
            field("Result", "goes to the agent. Your yes covers any personal data in it, even with no read grant"),
        ]

    def words(self, filed: RequestOpened, pinned: ToolUse) -> list[str]:
        return [json.dumps(pinned.arguments, ensure_ascii=False)]

    async def run(
        self, runtime: Runtime, request: Request, pinned: ToolUse, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        from clawmini.service.tools import gateway, tool_calls

        key, name = pinned.integration, pinned.tool
        if gateway.account_of(runtime, gateway.entry_of(runtime, key)) != pinned.account:
            raise Refused(
                f"The server or the credentials of {key} have changed since the request was shown, "
                "or a calendar's time zone has. Ask again."
            )
        view = await runs.persistently(lambda: gateway.view(runtime, key))
        if (
            view.integration is None
            or view.tool(name) is None
            or gateway.account_of(runtime, view.entry) != pinned.account
        ):
            raise Refused(f"{key} no longer has the tool {name}.")
        for finding in view.lists.findings(name):
            if finding.action == "deny":
                raise Refused(f"{name} of {key} has been denied since it was asked for ({finding.rule}).")
        if stop.done():
            raise Refused("It was stopped first. Ask again.")
        secrets = known_secrets(runtime, runtime.settings.current())
        agent = runtime.settings.current().agent(request.filed.agent)
        with runs.new_run(runtime, limits.TOOL_SECONDS, secrets, stop) as run:
            with confirmed_by(confirm):
                call = tool_calls.perform(view.integration, name, pinned.arguments, secrets, agent)
                calling = asyncio.create_task(call)
            try:
                await asyncio.wait([calling, stop], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
                if not calling.done():
                    return Ending("unknown", Result(error=f"It was cut off, because {runs.SHUT_DOWN}."))
            finally:
                calling.cancel()
            outcome, answer = calling.result()
            said = Capture(run.folder, secrets)
            said.feed(answer.text.encode(errors="replace"))
            said.finish()
            output = await runs.stored(runtime, said)
        return Ending(outcome, Result(stderr=output, error="The call failed.") if answer.is_error else Result(output))


KIND = Tool()
