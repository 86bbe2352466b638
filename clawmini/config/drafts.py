"""Reading the settings as they would be with some files replaced. Nothing is written."""

from pathlib import Path

from clawmini.config.documents import Document
from clawmini.config.reader import Reader
from clawmini.config.settings import Settings, load_settings
from clawmini.config.workspace import Workspace


class _Substituting(Reader):
    def __init__(self, workspace: Workspace, drafts: dict[Path, Document]) -> None:
        super().__init__(workspace, {})
        self._drafts = drafts

    def document(self, path: Path, *, safety: bool = False) -> Document | None:
        return self._drafts.get(path) or super().document(path, safety=safety)


def settings_with(workspace: Workspace, drafts: dict[Path, Document]) -> Settings:
    return load_settings(_Substituting(workspace, drafts))
