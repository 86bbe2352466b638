"""The free text that lies beside an event. It is stored for ever in these shapes, but no state depends on it."""

from typing import Any, Literal

from clawmini.core.events import Amounts, Stored


class File(Stored, frozen=True):
    """A copy of a file, kept as the blob `digest`. `path` is where it lay, from the workspace's root."""

    path: str
    size: int
    digest: str


class Output(Stored, frozen=True):
    """What a process printed on one stream: the beginning of `size` bytes and, if that is not all, a blob of more."""

    text: str = ""
    size: int = 0
    blob: str | None = None


class Content(Stored, frozen=True):
    def blobs(self) -> list[str]:
        """The digests of the blobs that this refers to."""
        return []


class Text(Content, frozen=True):
    text: str


class Message(Content, frozen=True):
    """`prompt` is what the agent gets, where commands and routers made that differ from what was written.

    `voice` has the places among `files` of those that are voice notes. `is_shell_output` marks a `!COMMAND`'s.
    """

    text: str
    prompt: str | None = None
    env: dict[str, str] = {}
    files: tuple[File, ...] = ()
    voice: tuple[int, ...] = ()
    is_shell_output: bool = False

    def blobs(self) -> list[str]:
        return [file.digest for file in self.files]


class OldLine(Content, frozen=True):
    """A line of the TypeScript clawmini's transcript, with all of its fields but the time."""

    fields: dict[str, Any]


class Brief(Content, frozen=True):
    """A subagent's profile, as it was when the subagent was spawned."""

    instructions: str = ""
    model: str = ""


class JobOrders(Content, frozen=True):
    """What a job does when it fires. With no `session` it uses the current one, and with an empty one a new one.

    `add` holds jobs in the shape that the user API takes.
    """

    message: str = ""
    reply: str = ""
    env: dict[str, str | bool | int] = {}
    session: str | None = None
    next_session: str | None = None
    action: Literal["stop", "interrupt", "continue"] | None = None
    add: tuple[dict[str, Any], ...] = ()
    remove: tuple[str, ...] = ()
    created_at: int | None = None


class ToolCall(Content, frozen=True):
    """`id` is the CLI's own, which its result has too."""

    name: str
    payload: Any
    id: str = ""


class ToolUse(Content, frozen=True):
    """What a request for a tool pins. `account` is a digest of the server and its credentials."""

    integration: str
    tool: str
    arguments: dict[str, Any]
    account: str
    card: str = ""


class ToolResult(Content, frozen=True):
    name: str
    output: str
    failed: bool = False
    id: str = ""
    exit_code: int | None = None


class Guarded(Content, frozen=True):
    """What the guard judged: a tool as `KEY__TOOL` with its arguments, or a command's text and where it would run."""

    name: str
    arguments: Any = None
    directory: str = ""
    is_cut: bool = False


class Edits(Content, frozen=True):
    """The part that all pinned content has in common: what the user changed."""

    changes: tuple[str, ...] = ()


class Proposal(Content, frozen=True):
    """The `edits` turn the text of `file` whose digest is `before` into the one whose digest is `after`.

    The texts themselves may hold secrets, so only their `difference` is kept, with those hidden.
    """

    file: str
    edits: tuple[str, ...]
    before: str
    after: str
    difference: str
    reason: str = ""
    changes: tuple[str, ...] = ()


class Erasure(Content, frozen=True):
    """The id of each event whose content is to go, with its time and its kind in words."""

    events: dict[str, str]
    reason: str = ""


class BudgetOffer(Content, frozen=True):
    """What was `spent` of the `limits` on that `day`, and the limits that an approval sets for the rest of it."""

    day: str
    spent: Amounts
    limits: Amounts
    raised: Amounts
    changes: tuple[str, ...] = ()


class Observation(Content, frozen=True):
    """`summary` and each of the `details` is one line. `facts` has the same for programs."""

    summary: str
    details: tuple[str, ...] = ()
    facts: dict[str, Any] = {}


class Cursor(Content, frozen=True):
    source: str
    value: Any


class HttpRequest(Content, frozen=True):
    """The path has no query."""

    method: str
    path: str


class Result(Content, frozen=True):
    """How a turn or an action went. `error` is our own account of a failure."""

    stdout: Output = Output()
    stderr: Output = Output()
    error: str = ""

    def blobs(self) -> list[str]:
        return [output.blob for output in (self.stdout, self.stderr) if output.blob]


class TurnResult(Result, frozen=True):
    reply: str = ""
    command: str = ""
    directory: str = ""


class Script(Stored, frozen=True):
    """A script that an action runs, at `position` in its command line.

    One that an agent could swap at the last moment is `copied` to a blob, and the copy runs. Any other runs where
    it lies, if it still has this digest.
    """

    position: int
    file: File
    copied: bool = False


class Action(Content, frozen=True):
    """All that a request pins.

    `place` is the host, or else the kind of the agent's `environment`. `directory` is from the workspace's root, and
    None stands for a new, empty one. `git_settings` has the texts that a staged command's card showed, by their paths.
    """

    command: str
    policy_args: tuple[str, ...]
    args: tuple[str, ...]
    place: Literal["host", "bubblewrap", "macos", "macos-proxy", "prefix", "none"]
    environment: str
    directory: str | None
    timeout: float
    description: str = ""
    scripts: tuple[Script, ...] = ()
    files: dict[str, File] = {}
    callback: str | None = None
    changes: tuple[str, ...] = ()
    git_settings: dict[str, str] = {}

    def copies(self) -> list[File]:
        return [*self.files.values(), *(script.file for script in self.scripts if script.copied)]

    def blobs(self) -> list[str]:
        return [file.digest for file in self.copies()]
