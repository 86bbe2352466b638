"""Files that come with a message: from the staging folder into the agent's directory, with a copy in the log."""

import posixpath

from clawmini.config.agents import Agent
from clawmini.core import limits, text
from clawmini.core.content import File
from clawmini.core.errors import NotFound, Refused, TooLarge
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import writing_to_disk


class Attachments:
    """These calls wait for the disk."""

    def __init__(self, runtime: Runtime, secrets: Secrets, agent: Agent, door: str, paths: list[str]) -> None:
        if len(paths) > limits.ATTACHMENTS:
            raise TooLarge(f"A message may have {limits.ATTACHMENTS} files. Send the rest in another.")
        workspace = runtime.workspace
        self._runtime = runtime
        self._secrets = secrets
        self._staging = Confined(workspace.staging)
        self._home = Confined(agent.directory)
        self._folder = posixpath.join(agent.file.files, door)
        self._staged = [str(workspace.root / path) for path in paths]
        self._placed: list[str] = []
        self.files: list[File] = []

    def place(self) -> None:
        workspace = self._runtime.workspace
        with writing_to_disk():
            self._home.base.mkdir(parents=True, exist_ok=True)
        for path in self._staged:
            if not posixpath.normpath(path).startswith(f"{workspace.staging}/"):
                raise Refused(f"{text.quote(path)} cannot be attached from there. Copy it into {workspace.staging}.")
            if not self._staging.exists(path):
                raise NotFound(f"{text.quote(path)} does not exist. Paths start from the workspace's root.")
            data = self._staging.read(path, limits.ATTACHMENT_BYTES)
            if self._secrets.appear_in(data):
                name = text.quote(posixpath.basename(path))
                raise Refused(f"{name} holds a configured secret, which must not enter the log. Take it out first.")
            digest = self._runtime.blobs.put(data)
            self._placed.append(self._home.add(posixpath.join(self._folder, text.safe_file_name(path)), data))
            self.files.append(File(workspace.relative(self._home.base / self._placed[-1]), len(data), digest))

    def listed_after(self, message: str) -> str:
        if not self._placed:
            return message
        listing = "\n".join(["Attached files:", *(f"- {path}" for path in self._placed)])
        return f"{message}\n\n{listing}" if message else listing

    def take_back(self) -> None:
        for path in self._placed:
            self._home.remove(path)

    def clear_staging(self) -> None:
        for path in self._staged:
            self._staging.remove(path)
