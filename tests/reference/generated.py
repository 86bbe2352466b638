"""Every file that is written from the code alone."""

from tests.reference import commands, events, settings, source


def files():
    docs = source.ROOT / "docs"
    pages = {"commands": commands, "settings": settings, "events": events}
    return {
        **{docs / "reference" / f"{name}.md": module.page() for name, module in pages.items()},
        **{docs / "schemas" / f"{name}.json": settings.json_schema(file) for name, file in settings.FILES.items()},
    }
