"""A request to reach destinations that the proxy has blocked."""

from collections.abc import Callable

from clawmini.config import access_edits
from clawmini.core import network
from clawmini.core.card_layout import field
from clawmini.core.events import RequestOpened, Scope
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Kind
from clawmini.service.runtime import Runtime


class Domain(Kind[None]):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: None, *, whole: bool) -> list[str]:
        lines = [cards.title(filed, "to reach the network")]
        for name in filed.destinations:
            host = network.parse_destination(name).host
            address = network.address_of(host)
            if host == "localhost" or (address and network.is_local(address)):
                name += "  (on this server or its private network)"
            elif "xn--" in host:
                name += "  (a name in another script, which may imitate a familiar one)"
            lines.append(field("Blocked", name))
        return [*lines, field("Allowing", "lets it fetch from there, and send there all that it can read")]

    def words(self, filed: RequestOpened, pinned: None) -> list[str]:
        return list(filed.destinations)

    def approving(self, runtime: Runtime, filed: RequestOpened, scope: Scope | None) -> Callable[[], None] | None:
        directory = runtime.settings.current().agent(filed.agent).directory
        if scope != "always":
            return None
        access_edits.listed(runtime.workspace, directory, "domain")  # A broken file is refused now.

        def allow() -> None:
            access_edits.allow(runtime.workspace, directory, "domain", list(filed.destinations))

        return allow


KIND = Domain()
