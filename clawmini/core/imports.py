"""How much of a TypeScript clawmini's files a chat has taken over, so that nothing is taken twice."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.errors import Full

IMPORTER = e.Actor("system", "import")


class Imported(Struct, frozen=True):
    transcript: e.TranscriptImported = e.TranscriptImported(0, "")
    items: tuple[str, ...] = ()

    def has(self, item: e.ItemImported) -> bool:
        return _name(item) in self.items

    def check_room(self) -> None:
        if len(self.items) >= limits.IMPORTED_ITEMS:
            raise Full(f"A chat takes over {limits.IMPORTED_ITEMS:,} sessions, requests and jobs, and no more.")

    def after_deletion(self) -> "Imported":
        """The old files of a chat go with it, but for its requests, which may have run by now."""
        return Imported(items=tuple(name for name in self.items if name.startswith("request ")))


def _name(item: e.ItemImported) -> str:
    return f"{item.kind} {item.key}"


def evolve_imported(imported: Imported, event: e.TranscriptImported | e.ItemImported) -> Imported:
    if isinstance(event, e.TranscriptImported):
        return replace(imported, transcript=event)
    return replace(imported, items=(*imported.items, _name(event)))
