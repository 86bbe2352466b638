"""Everything that can happen, as it is stored. Names, fields and defaults here are for ever.

Events hold no free text: that is their content (see content.py), which can be erased. A number called `turn`,
`pinned`, `prompts` or `callback` is the sequence number of an earlier event in the same stream.
The docstrings are the text of docs/reference/events.md.
"""

from typing import Literal

from msgspec import Struct

FORMAT_VERSION = 1
CLOSING = "closing"  # The `routine` of the turn that ends a session which has timed out.
COMMIT = "commit"  # And that of the turn which /commit calls for.

Source = Literal["user", "request", "job", "subagent", "observer"]
StopReason = Literal["stopped", "interrupted"]
TurnOutcome = Literal["succeeded", "failed", "timed_out", "stopped", "interrupted", "crashed"]
DropReason = Literal["stopped", "interrupted", "delivered"]
ActionOutcome = Literal["succeeded", "failed", "unknown"]
SubagentOutcome = Literal["completed", "failed", "stopped"]
Rule = Literal["ask", "autoApprove", "allowHelp"]
Failure = Literal["login", "rate_limit", "unknown_session", "unreachable", "missing_program", "silent", "other"]
Scope = Literal["once", "session", "timed", "always"]
RequestKind = Literal[
    "policy", "domain", "tool", "command", "staged", "read", "settings", "erasure", "commit", "budget"
]
GuardSubject = Literal["tool", "command", "route"]
GuardAction = Literal["allow", "ask", "stage", "deny"]
CancelReason = Literal[
    "withdrawn", "chat_deleted", "log_damaged", "restored", "erased", "subagent_stopped", "turn_ended", "needless"
]
DeliveryOutcome = Literal["delivered", "unknown", "unsent", "refused", "dropped", "skipped"]
OldRole = Literal["user", "agent", "command", "system", "tool", "policy", "subagent_status", "legacy_log"]
CatchUp = Literal["latest", "skip"]
MissReason = Literal["late", "running", "quiet", "idle"]
PauseReason = Literal["asked", "failing"]
CredentialKind = Literal["link", "session", "token"]
Measure = Literal["turns", "tokens", "cost"]
BudgetWarning = Literal["turns", "tokens", "cost", "no_tokens", "no_cost"]
Trigger = Literal["first_delegated", "backend_swap_stale"]


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Actor(Stored, frozen=True):
    """Who caused an event. The door fills this in; nothing in a message can."""

    kind: Literal["user", "agent", "system"]
    door: str
    id: str | None = None


class Usage(Stored, frozen=True):
    """`input_tokens` includes the `cached_tokens`. `cost` is in US dollars, and None where it is not known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None


class Amounts(Stored, frozen=True):
    """Of a budget. `cost` is in US dollars. Among limits, 0 stands for none."""

    turns: int = 0
    tokens: int = 0
    cost: float = 0


class Window(Stored, frozen=True):
    """A span of a subscription, such as `five_hour`. `used` is a share from 0 to 1, and None where it is not known."""

    name: str
    used: float | None = None
    resets_at: int | None = None


class Restrictions(Stored, frozen=True):
    """`no_filing` forbids requests and jobs. With `tools`, a driver gives its CLI no others."""

    read_only: bool = False
    no_filing: bool = False
    tools: tuple[str, ...] | None = None


class SubagentRef(Stored, frozen=True):
    """Marks an event as a subagent's. `turn` is the chat's own turn from which this work descends."""

    id: str
    turn: int


class Event(Stored, frozen=True, tag=True):
    pass


# Chats


class ChatCreated(Event, frozen=True):
    """The chat was made, or made again."""


class ChatDeleted(Event, frozen=True):
    """The chat was deleted. Its stream stays."""


class MessageReceived(Event, frozen=True):
    """The user sent a message.

    Content: the text, the prompt after routing, variables and attachments.
    """

    agent: str
    session: str


class NoticePosted(Event, frozen=True):
    """The answer to a chat command, or a router's reply.

    Content: the answer to a command, a router's reply, or word of a lost session, a fallback or a budget.
    """

    message: int
    subagent: SubagentRef | None = None


class SettingsWarned(Event, frozen=True):
    """The chat was told of a problem in the settings. An empty digest says that all is well again.

    Content: the problems.
    """

    digest: str


class SessionStarted(Event, frozen=True):
    """A fresh session became the agent's current one in this chat."""

    agent: str
    session: str


class SessionLinked(Event, frozen=True):
    """The agent's program named its own id for one of our sessions. An empty id forgets it."""

    agent: str
    session: str
    external_id: str
    driver: str = ""


class AskModeSwitched(Event, frozen=True):
    """The user turned ask mode on or off."""

    on: bool


class CaptureSwitched(Event, frozen=True):
    """The user wants the chat's next request to the model provider saved, or no longer does."""

    on: bool


class CaptureEnded(Event, frozen=True):
    """The turn that was to be captured is over, and its request was `saved` or not."""

    turn: int
    saved: bool


class BrowserSwitched(Event, frozen=True):
    """The user let the agent drive a browser in this session, or took that back."""

    agent: str
    session: str
    on: bool


class SandboxSwitched(Event, frozen=True):
    """The user lifted the sandbox for what they type in this session, or put it back."""

    agent: str
    session: str
    on: bool


class GrantsRevoked(Event, frozen=True):
    """The user took back what had been granted."""

    agent: str
    session: str
    destinations: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()


# Turns. A turn's id is the sequence number of the event that called for it.


class TurnQueued(Event, frozen=True):
    """A turn waits to run, with the content of the events `prompts` as its message."""

    turn: int
    agent: str
    session: str
    source: Source
    prompts: tuple[int, ...]
    callback: int | None = None
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None
    routine: str | None = None


class TurnDropped(Event, frozen=True):
    """A waiting turn left the queue without running."""

    turn: int
    reason: DropReason


class TurnHeld(Event, frozen=True):
    """The turn stays in the queue, because its agent's budget is used up."""

    turn: int


class TurnStarted(Event, frozen=True):
    """A worker claimed the turn.

    `restrictions` are what ask mode and the turn's skills add to those that it was queued with.
    """

    turn: int
    worker: str
    directory: str
    environment: str
    restrictions: Restrictions | None = None


class TurnDelayed(Event, frozen=True):
    """An attempt failed, and a fallback follows after a wait."""

    turn: int
    session: str
    attempt: int
    delay_ms: int
    subagent: SubagentRef | None = None


class VoiceTranscribed(Event, frozen=True):
    """The turn's voice notes were turned into text.

    Content: the words, or why there are none.
    """

    turn: int
    session: str
    failed: bool = False


class StopRequested(Event, frozen=True):
    """A running turn is to be ended."""

    turn: int
    reason: StopReason


class AgentReplied(Event, frozen=True):
    """The agent posted a message during its turn.

    Content: the text and files.
    """

    turn: int
    session: str
    subagent: SubagentRef | None = None


class ToolUsed(Event, frozen=True):
    """The agent called a tool.

    Content: the name and payload.
    """

    turn: int
    session: str
    subagent: SubagentRef | None = None


class ToolReturned(Event, frozen=True):
    """A tool that the agent called gave its result.

    Content: the name and output.
    """

    turn: int
    session: str


class ToolCallEnded(Event, frozen=True):
    """How a call through the gateway went. What the tool gave back is not kept."""

    turn: int
    integration: str
    tool: str
    outcome: ActionOutcome
    subagent: SubagentRef | None = None


class UsageRecorded(Event, frozen=True):
    """What one attempt used. `totals` is for a program that counts over its whole session, as it then reported.

    `delegated` is the key of the integration whose run it was.
    """

    turn: int
    agent: str
    session: str
    driver: str
    model: str
    usage: Usage
    totals: Usage | None = None
    delegated: str = ""


class WindowsReported(Event, frozen=True):
    """What a backend said of its subscription."""

    turn: int
    agent: str
    driver: str
    windows: tuple[Window, ...]


class ConnectionDecided(Event, frozen=True):
    """The proxy allowed or refused a destination, by `rule` among the `rules` in that blob.

    The first of its kind in a turn is stored before it takes effect.

    Content: the method and path, where a request policy applied.
    """

    turn: int
    destination: str
    allowed: bool
    rule: str
    rules: str


class ConnectionsRepeated(Event, frozen=True):
    """How many more times the turn met each decision, as pairs of that event's number and a count."""

    turn: int
    repeats: tuple[tuple[int, int], ...]


class GuardDecided(Event, frozen=True):
    """The guard's verdict on a call, by `rule` among the `rules` in that blob. It is stored before it takes effect.

    The other fields are what it went by: see core/guard.py.

    Content: the call or the command.
    """

    turn: int
    agent: str
    subject: GuardSubject
    action: GuardAction
    rule: str
    rules: str
    changes: bool = False
    reads: str = ""
    granted: tuple[str, ...] = ()
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None


class TurnEnded(Event, frozen=True):
    """The turn ended. It was `metered` if any usage of its own was recorded.

    Content: the reply, command, output and cause of a failure.
    """

    turn: int
    session: str
    outcome: TurnOutcome
    exit_code: int | None = None
    failure: Failure | None = None
    subagent: SubagentRef | None = None
    metered: bool = False


# Subagents


class SubagentSpawned(Event, frozen=True):
    """A subagent was made. `owner` is the agent that spawned it, and `parent` the subagent, if it was one.

    Content: a profile's instructions and model.
    """

    subagent: SubagentRef
    agent: str
    session: str
    owner: str
    parent: str | None = None
    profile: str | None = None
    restrictions: Restrictions | None = None


class SubagentPrompted(Event, frozen=True):
    """A subagent was given a prompt.

    `turn` gave the prompt. The result goes to its session, `reply_to`, as a turn with its `restrictions`.

    Content: the prompt.
    """

    subagent: SubagentRef
    session: str
    turn: int
    reply_to: str
    waits: bool = False
    restrictions: Restrictions | None = None


class SubagentEnded(Event, frozen=True):
    """A subagent ended its work.

    `ending` numbers its turn's end, and `said` its last reply. It is `announced` to a parent that does not wait.
    """

    subagent: SubagentRef
    session: str
    outcome: SubagentOutcome
    ending: int | None = None
    said: int | None = None
    parent: str | None = None
    announced: bool = False


class SubagentDeleted(Event, frozen=True):
    """Its owner deleted the subagent."""

    id: str


# Requests


class RequestEvent(Event, frozen=True):
    """The events that open and answer a request of the kind `domain` have its `destinations`."""

    request: str


class RequestOpened(RequestEvent, frozen=True):
    """A request was filed.

    `rule` is what decided whether to ask, and `rules` the digest of the blob of all rules then in force. `grants` has
    the keys of what an approval for the session, or for a time, grants.

    Content: all that is pinned.
    """

    kind: RequestKind
    name: str
    agent: str
    session: str
    turn: int
    expires_at: int
    rule: Rule
    rules: str
    waits: bool = False
    has_callback: bool = False
    destinations: tuple[str, ...] = ()
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None
    grants: tuple[str, ...] = ()


class RequestEdited(RequestEvent, frozen=True):
    """The user changed the request before answering it.

    Content: all that is pinned now, and what changed.
    """


class RequestApproved(RequestEvent, frozen=True):
    """The user, or a rule, said yes.

    A `scope` says for how long a grant holds. Then nothing runs, and this is the request's last event.
    """

    pinned: int
    rule: Rule
    scope: Scope | None = None
    destinations: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    until: int | None = None


class RequestRejected(RequestEvent, frozen=True):
    """The user said no.

    Content: the reason.
    """

    destinations: tuple[str, ...] = ()


class RequestExpired(RequestEvent, frozen=True):
    """Nobody answered in time."""

    destinations: tuple[str, ...] = ()


class RequestCancelled(RequestEvent, frozen=True):
    """The request was closed with no answer, or before its action started."""

    reason: CancelReason


class ActionStarted(RequestEvent, frozen=True):
    """A worker claimed the approved action, which no other may now run."""

    worker: str


class ActionEnded(RequestEvent, frozen=True):
    """The action ended. Its `outcome` is "unknown" if nobody saw how.

    Content: the output and cause of a failure.
    """

    pinned: int
    rule: Rule
    outcome: ActionOutcome
    exit_code: int | None = None
    kind: RequestKind = "policy"


# What was taken over from the TypeScript clawmini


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


# Jobs. A `slot` is a time at which a job is due, and `due` its next one, or None if no more will come.


class Schedule(Stored, frozen=True):
    kind: Literal["cron", "every", "at"]
    value: str
    zone: str


class JobEvent(Event, frozen=True):
    job: str


class JobAdded(JobEvent, frozen=True):
    """A job was added.

    It replaces a job of that name. With no `agent`, the chat's runs it. A `routine` prepares each firing.

    Content: the prompt, reply, variables and all else that it does.
    """

    schedule: Schedule
    due: int
    catch_up: CatchUp = "latest"
    agent: str | None = None
    routine: str | None = None
    restrictions: Restrictions | None = None


class JobRemoved(JobEvent, frozen=True):
    """The job is gone."""


class JobPaused(JobEvent, frozen=True):
    """The job does not fire until it is resumed.

    Content: why it could not fire.
    """

    reason: PauseReason


class JobResumed(JobEvent, frozen=True):
    """The job goes on with its next slot."""

    due: int | None


class JobFired(JobEvent, frozen=True):
    """The job fired. `added` numbers the event that holds the prompt. With no `slot`, the job was run by hand.

    Content: what a routine adds to the prompt.
    """

    added: int
    session: str
    slot: int | None
    due: int | None


class JobMissed(JobEvent, frozen=True):
    """`count` slots, from `first` to `last`, passed without a run."""

    first: int
    last: int
    count: int
    reason: MissReason
    due: int | None


class SessionTimedOut(Event, frozen=True):
    """The session timed out. The session `heir`, if there is one, is to be given a summary of this one.

    Content: the prompt of the session's last turn.
    """

    agent: str
    session: str
    heir: str | None = None


# Adapters. A `channel`, a `message` and an `anchor` are the platform's own ids, and a `position` is one in the feed.


class Binding(Stored, frozen=True):
    """What a channel is for. With no `require_mention` of its own, the adapter's setting holds."""

    chat: str | None = None
    require_mention: bool | None = None
    threads_disabled: bool = False


class AdapterStarted(Event, frozen=True):
    """From here on, this worker alone delivers, and this user alone is heard."""

    worker: str
    user: str = ""


class AdapterFailed(Event, frozen=True):
    """The adapter cannot work. After a `permanent` failure it waits to be restarted.

    Content: the cause and the fix.
    """

    permanent: bool


class AdapterConnected(Event, frozen=True):
    """The adapter has reached its platform."""


class AdapterRemoved(Event, frozen=True):
    """Its settings were found to be gone."""


class ChannelBound(Event, frozen=True):
    """From now on the channel shows this chat."""

    channel: str
    chat: str


class FiltersChanged(Event, frozen=True):
    """The user showed or hid kinds of message."""

    filters: dict[str, bool]


class ChannelMapRead(Event, frozen=True):
    """The adapter's state.json, as it was found. What differs from the reading before takes effect."""

    channels: dict[str, Binding]
    filters: dict[str, bool]


class MessageHeard(Event, frozen=True):
    """A message came in.

    `stored` is the event that the message became. One that is not `in_history` cannot be fetched again.
    """

    channel: str
    message: str
    stored: str = ""
    in_history: bool = True


class NoticeQueued(Event, frozen=True):
    """Something that this adapter alone is to show: its content, or a request's card. No channel means direct.

    Content: what the adapter is to say.
    """

    channel: str = ""
    request: str = ""


class DeliveryStarted(Event, frozen=True):
    """The claim on one piece of what the event `source` is shown as."""

    position: int
    source: str
    piece: int
    channel: str


class DeliveryEnded(Event, frozen=True):
    """One piece was tried.

    `last` closes the source's last piece, and `request` is set where this piece is that request's card. A piece that is
    "delivered" or "dropped" is done with. After any other outcome it is tried again, but for "skipped": the source
    could not be made into posts, and none of the rest is shown.

    Content: why it was refused.
    """

    position: int
    source: str
    piece: int
    channel: str
    outcome: DeliveryOutcome
    message: str = ""
    last: bool = False
    request: str = ""


class CardUpdated(Event, frozen=True):
    """A request's card was brought up to date."""

    request: str
    closed: bool


class PositionReached(Event, frozen=True):
    """Nothing up to here is left to deliver."""

    position: int


# Observers


class ObserverMoved(Event, frozen=True):
    """The observer has seen everything up to the cursor that is this event's content.

    Content: its source and its cursor.
    """

    observer: str


class ObserverForgotten(Event, frozen=True):
    """The observer was removed, and its cursor with it."""

    observer: str


class Observed(Event, frozen=True):
    """An observer saw a change.

    Content: a summary, details and facts.
    """

    observer: str
    kind: str


class ObservationsHanded(Event, frozen=True):
    """All that were new have gone to an agent of this chat, in the same append."""

    chat: str


class ReminderPosted(Event, frozen=True):
    """A reminder was posted.

    `instance` is a digest that stands for one event of a calendar at one time. After `until` it is due no more.

    Content: in the chat, the reminder.
    """

    observer: str
    instance: str
    until: int


# Integrations


class IntegrationEvent(Event, frozen=True):
    integration: str


class ToolsKnown(IntegrationEvent, frozen=True):
    """The user knows these `tools`.

    From now on, any other tool asks. `server` is a digest, and `swapped` says that it was changed by hand.
    """

    server: str
    tools: tuple[str, ...]
    swapped: bool = False


class StarterListApplied(IntegrationEvent, frozen=True):
    """These tools were denied, since the integration had no deny list of the user's."""

    trigger: Trigger
    tools: tuple[str, ...]


class DenyListWaived(IntegrationEvent, frozen=True):
    """The user confirmed an empty deny list. No starter list takes its place again."""


class IntegrationRemoved(IntegrationEvent, frozen=True):
    """The integration was removed, and what was known of it is forgotten."""


# Access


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


# Budgets, in the stream of the agent's directory


class BudgetEvent(Event, frozen=True):
    """`day` is a date in the user's zone, such as 2026-03-10."""

    agent: str
    day: str


class BudgetCharged(BudgetEvent, frozen=True):
    """A turn used these `amounts` of the agent's budget."""

    chat: str
    turn: int
    amounts: Amounts


class BudgetWarned(BudgetEvent, frozen=True):
    """The user was told that a limit is near, or that the backend does not report what it limits."""

    about: BudgetWarning


class BudgetReached(BudgetEvent, frozen=True):
    """The `request` in that chat offers to raise these `limits`."""

    chat: str
    request: str
    limits: Amounts


class BudgetRaised(BudgetEvent, frozen=True):
    """The user approved higher `limits` for the rest of that day."""

    request: str
    limits: Amounts


# What spans chats


class DirectoryTaken(Event, frozen=True):
    """This chat now has its turn in the directory."""

    chat: str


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


class LossAccepted(Event, frozen=True):
    """The user chose to go on without these ranges of this stream's events, each given as first and last."""

    ranges: tuple[tuple[int, int], ...]


class ContentErased(Event, frozen=True):
    """The user had the content of these ranges of this stream's events removed for good."""

    ranges: tuple[tuple[int, int], ...]


AnyEvent = (
    ChatCreated
    | ChatDeleted
    | MessageReceived
    | NoticePosted
    | SettingsWarned
    | SessionStarted
    | SessionLinked
    | AskModeSwitched
    | CaptureSwitched
    | CaptureEnded
    | SandboxSwitched
    | BrowserSwitched
    | GrantsRevoked
    | TurnQueued
    | TurnDropped
    | TurnHeld
    | TurnStarted
    | TurnDelayed
    | VoiceTranscribed
    | StopRequested
    | AgentReplied
    | ToolUsed
    | ToolReturned
    | ToolCallEnded
    | UsageRecorded
    | WindowsReported
    | ConnectionDecided
    | ConnectionsRepeated
    | GuardDecided
    | TurnEnded
    | SubagentSpawned
    | SubagentPrompted
    | SubagentEnded
    | SubagentDeleted
    | RequestOpened
    | RequestEdited
    | RequestApproved
    | RequestRejected
    | RequestExpired
    | RequestCancelled
    | ActionStarted
    | ActionEnded
    | LineImported
    | TranscriptImported
    | ItemImported
    | JobAdded
    | JobRemoved
    | JobPaused
    | JobResumed
    | JobFired
    | JobMissed
    | SessionTimedOut
    | AdapterStarted
    | AdapterFailed
    | AdapterConnected
    | AdapterRemoved
    | ChannelBound
    | FiltersChanged
    | ChannelMapRead
    | MessageHeard
    | NoticeQueued
    | DeliveryStarted
    | DeliveryEnded
    | CardUpdated
    | PositionReached
    | ObserverMoved
    | ObserverForgotten
    | Observed
    | ObservationsHanded
    | ReminderPosted
    | ToolsKnown
    | StarterListApplied
    | DenyListWaived
    | IntegrationRemoved
    | CredentialIssued
    | CredentialRevoked
    | BudgetCharged
    | BudgetWarned
    | BudgetReached
    | BudgetRaised
    | DirectoryTaken
    | HealthChanged
    | SettingsChanged
    | BackupStarted
    | BackupEnded
    | WorkspaceRestored
    | LossAccepted
    | ContentErased
)


class Record(Struct, frozen=True):
    """An event in its place in the log. `time` is in milliseconds since the epoch."""

    stream: str
    seq: int
    time: int
    actor: Actor
    event: AnyEvent
    cause: str | None = None

    @property
    def id(self) -> str:
        return event_id(self.stream, self.seq)


def event_id(stream: str, seq: int) -> str:
    return f"{stream}/{seq}"
