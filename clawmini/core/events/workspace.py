"""The workspace as a whole: access, health, settings, backups, imports and the log itself."""

from typing import Literal

from clawmini.core.events.base import Event

CredentialKind = Literal["link", "session", "token"]
OldRole = Literal["user", "agent", "command", "system", "tool", "policy", "subagent_status", "legacy_log"]


class CredentialIssued(Event, frozen=True):
    """A credential was made.

    `id` is a token's name, or else random. `digest` is the SHA-256 of a secret that is stored nowhere.

    Content: for a session, the browser's name.
    """

    kind: CredentialKind
    id: str
    digest: str
    expires_at: int | None = None
    read_only: bool = False


class CredentialRevoked(Event, frozen=True):
    """The link, session or token holds no more."""

    kind: CredentialKind
    id: str
    reason: Literal["asked", "used", "displaced"]


class HealthChanged(Event, frozen=True):
    """The user was told that something has failed, or is well again.

    Content: the notice.
    """

    condition: str
    failing: bool


class SettingsChanged(Event, frozen=True):
    """A safety setting changed. An empty digest stands for no file."""

    file: str
    before: str
    after: str


class BackupStarted(Event, frozen=True):
    """A nightly backup, under the settings whose digest is `plan`."""

    plan: str


class BackupEnded(Event, frozen=True):
    """The backup ended.

    `incomplete` counts the files that it does not hold whole, and `pruned` the old backups that made way.

    Content: the file, or the cause of a failure.
    """

    succeeded: bool
    events: int = 0
    bytes: int = 0
    incomplete: int = 0
    pruned: int = 0


class WorkspaceRestored(Event, frozen=True):
    """All before this came from a backup. What happened after that was made is not known.

    Content: in a chat, what was closed.
    """


class LineImported(Event, frozen=True):
    """A line of an old transcript, written `at` that time. It sets nothing going.

    Content: the other fields of a line of an old transcript.
    """

    role: OldRole
    at: int


class TranscriptImported(Event, frozen=True):
    """The old transcript's first `bytes`, which have this `digest`, are done with."""

    bytes: int
    digest: str


class ItemImported(Event, frozen=True):
    """The events that this causes stand for one old session, request or job."""

    kind: Literal["session", "request", "job"]
    key: str


class LossAccepted(Event, frozen=True):
    """The user chose to go on without these ranges of this stream's events, each given as first and last."""

    ranges: tuple[tuple[int, int], ...]


class ContentErased(Event, frozen=True):
    """The user had the content of these ranges of this stream's events removed for good."""

    ranges: tuple[tuple[int, int], ...]
