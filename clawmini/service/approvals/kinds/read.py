"""A request for a read grant. Its name is that of the resource."""

from clawmini.core.card_layout import field
from clawmini.core.events import RequestOpened
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import Kind
from clawmini.service.runtime import Runtime


class Read(Kind[None]):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: None, *, whole: bool) -> list[str]:
        return [
            cards.title(filed, f"to read your personal data in {filed.name}"),
            field("Allowing", "lets it read all of that in this chat, and its model's provider see what it reads"),
            field("Ending", "/grants lists the grant, and revokes it"),
        ]

    def words(self, filed: RequestOpened, pinned: None) -> list[str]:
        return ["read"]


KIND = Read()
