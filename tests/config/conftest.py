import json

import pytest

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError


class Files:
    """A workspace's settings files, and one source that follows them as a server's would."""

    def __init__(self, root):
        self.root = root
        self.workspace = Workspace(root)
        self.workspace.folder.mkdir(parents=True)
        self.source = SettingsSource(self.workspace)

    def write(self, name, content):
        path = self.workspace.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def agent(self, name, **keys):
        return self.write(f"agents/{name}/settings.json", keys)

    def environment(self, name, **keys):
        return self.write(f"environments/{name}/env.json", keys)

    def problems(self):
        return [problem.message for problem in self.source.current().problems]

    def refusal(self):
        """Why a fresh start fails."""
        with pytest.raises(SettingsError) as raised:
            SettingsSource(self.workspace).checked().agent("a")
        return str(raised.value)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path.resolve() / "mon café")
