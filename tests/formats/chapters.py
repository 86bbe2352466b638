"""What the stored workspace holds. Each chapter is appended once, and what it stored is never written again.

For a new kind of event, add a chapter at the end and run `python -m tests.formats.extend`.
"""

from clawmini.core import content as c
from clawmini.core import events as e
from clawmini.core.streams import (
    ACCESS,
    HEALTH,
    INTEGRATIONS,
    OBSERVATIONS,
    SYSTEM,
    adapter_stream,
    chat_stream,
    directory_stream,
)
from clawmini.service.auditing import erasing
from clawmini.store.mover import Mover

USER, AGENT = e.Actor("user", "cli"), e.Actor("agent", "agent-api", "main")
NEVER = 4_000_000_000_000


class Writer:
    def __init__(self, runtime, stream):
        self.runtime, self.stream = runtime, stream

    async def __call__(self, event, content=None, actor=None):
        actor = actor or self.runtime.actor
        return await self.runtime.journal.decide(self.stream, actor, lambda stream: stream.emit(event, content))

    def file(self, path, data):
        return c.File(path, len(data), self.runtime.blobs.put(data))

    async def turn(self, message):
        turn = await self(e.MessageReceived("main", "default"), message, USER)
        await self(e.TurnQueued(turn, "main", "default", "user", (turn,)), actor=USER)
        await self(e.TurnStarted(turn, "w1", "main", "bubblewrap"))
        return turn

    async def end(self, turn, reply, **fields):
        result = c.TurnResult(c.Output(reply, len(reply)), reply=reply, command="agent", directory="main")
        return await self(e.TurnEnded(turn, "default", "succeeded", 0, **fields), result)

    async def ask(self, request, turn, content, kind="policy", name="promote-file", **fields):
        rules = self.runtime.blobs.put(b'{"policies":{}}')
        opened = e.RequestOpened(request, kind, name, "main", "default", turn, NEVER, "ask", rules, **fields)
        return await self(opened, content, AGENT)


async def chat_named(runtime, name):
    write = Writer(runtime, chat_stream(name))
    await write(e.ChatCreated(), actor=USER)
    return write


async def turns(runtime):
    write = await chat_named(runtime, "turns")
    await Writer(runtime, SYSTEM)(e.SettingsChanged(".clawmini/policies.json", "", "ab" * 32))
    await Writer(runtime, directory_stream("main"))(e.DirectoryTaken("turns"))
    note = write.file("main/attachments/cli/note.ogg", b"OggS")
    turn = await write.turn(c.Message("Grüße 👋", "Routed", {"TONE": "warm"}, (note,), (0,)))
    await write(e.SettingsWarned("cd" * 32), c.Text("Check the settings."))
    await write(e.VoiceTranscribed(turn, "default"), c.Text("Hello"))
    await write(e.ToolUsed(turn, "default"), c.ToolCall("Bash", {"command": "ls"}), AGENT)
    await write(e.ToolReturned(turn, "default"), c.ToolResult("Bash", "note.ogg"), AGENT)
    rules = runtime.blobs.put(b'{"network":{}}')
    decided = await write(
        e.ConnectionDecided(turn, "example.com:443", True, "example.com", rules), c.HttpRequest("GET", "/")
    )
    await write(e.ConnectionsRepeated(turn, ((decided, 2),)))
    await write(e.TurnDelayed(turn, "default", 1, 1000))
    await write(e.AgentReplied(turn, "default"), c.Message("Long. " * 6000), AGENT)
    await write(e.SessionLinked("main", "default", "its-own-id", "claude"))
    await write(e.UsageRecorded(turn, "main", "default", "claude", "a-model", e.Usage(10, 5, 2, 0.01)))
    await write(e.TurnQueued(turn + 1, "main", "default", "user", (turn,)))
    await write(e.TurnDropped(turn + 1, "stopped"))
    await write(e.StopRequested(turn, "stopped"))
    await write(e.NoticePosted(turn), c.Text("Stopping 1 turn."))
    await write.end(turn, "Done.")
    await write(e.SandboxSwitched("main", "default", on=False), actor=USER)
    await write(e.SessionTimedOut("main", "default"))
    await write(e.SessionStarted("main", "second"))


async def requests(runtime):
    write = await chat_named(runtime, "requests")
    turn = await write.turn(c.Message("Publish it"))
    files = {"f": write.file("main/report.txt", b"The report\n")}

    def action(argument, *changes):
        return c.Action("cp", (), ("{{f}}", argument), "host", "bubblewrap", "main", 60, files=files, changes=changes)

    await write.ask("AAAAAA", turn, action("here"))
    pinned = await write(e.RequestEdited("AAAAAA"), action("there", "the arguments"), USER)
    await write(e.RequestApproved("AAAAAA", pinned, "ask"), actor=USER)
    await write(e.ActionStarted("AAAAAA", "w1"))
    await write(e.ActionEnded("AAAAAA", pinned, "ask", "succeeded", 0), c.Result(c.Output("Copied", 6)))
    for request, closing, content in (
        ("BBBBBB", e.RequestRejected("BBBBBB"), c.Text("Not now")),
        ("CCCCCC", e.RequestExpired("CCCCCC"), None),
        ("DDDDDD", e.RequestCancelled("DDDDDD", "withdrawn"), None),
    ):
        await write.ask(request, turn, action("here"))
        await write(closing, content)
    hosts = ("example.com:443",)
    opened = await write.ask("EEEEEE", turn, None, "domain", "network", destinations=hosts)
    await write(e.RequestApproved("EEEEEE", opened, "ask", "session", hosts), actor=USER)
    await write(e.GrantsRevoked("main", "default", hosts), actor=USER)
    await write.ask("FFFFFF", turn, action("still waiting"))
    await write.end(turn, "Asked.")


async def losses(runtime):
    """All up to here goes into the archive, and what follows stays in Redis."""
    write = await chat_named(runtime, "losses")
    secret = await write(e.MessageReceived("main", "default"), c.Message("A pasted password"), USER)
    await write(e.LossAccepted(()), actor=USER)
    await write(e.ChatDeleted(), actor=USER)
    await erasing.erase_events(runtime, USER, [f"chat:losses/{secret}"], lambda _: None)
    await Mover(runtime.journal).archive(everything=True)


async def own_work(runtime):
    write = await chat_named(runtime, "work")
    added = await write(
        e.JobAdded("tea", e.Schedule("cron", "0 16 * * *", "Europe/Berlin"), NEVER), c.JobOrders(reply="Tea."), USER
    )
    await write(e.JobFired("tea", added, "default", None, NEVER))
    await write(e.JobMissed("tea", 1_700_000_000_000, 1_700_086_400_000, 2, "late", NEVER))
    await write(e.JobPaused("tea", "asked"), actor=USER)
    await write(e.JobResumed("tea", NEVER), actor=USER)
    await write(e.JobAdded("once", e.Schedule("at", "2096-10-02T07:06:40.000Z", "UTC"), NEVER), c.JobOrders("Go"), USER)
    await write(e.JobRemoved("once"), actor=USER)
    turn = await write.turn(c.Message("Look into it"))
    scout, limits = e.SubagentRef("s1", turn), e.Restrictions(read_only=True, no_filing=True, tools=("read",))
    await write(e.SubagentSpawned(scout, "main", "own", "main", None, "scout", limits), c.Brief("Read only."), AGENT)
    await write(e.SubagentPrompted(scout, "own", turn, "default", waits=True), c.Message("Find it"), AGENT)
    await write(e.SubagentEnded(scout, "own", "stopped"))
    await write(e.SubagentDeleted("s1"), actor=AGENT)
    await write.end(turn, "Looked.")
    observe = Writer(runtime, OBSERVATIONS)
    await observe(e.ObserverMoved("site"), c.Cursor("site", {"since": 1, "branches": {"main": "ef" * 20}}))
    await observe(e.Observed("site", "git"), c.Observation("main: 1 commit", ("efefefefef Begin",), {"commits": 1}))
    await observe(e.ObservationsHanded("work"))
    await observe(e.ObserverForgotten("site"), actor=USER)


async def adapters(runtime):
    write, source = Writer(runtime, adapter_stream("discord")), "chat:requests/5"
    await write(e.AdapterStarted("w1", "42"))
    await write(e.ChannelMapRead({"7": e.Binding("turns", True, True)}, {"tool": True}))
    await write(e.AdapterFailed(permanent=False), c.Text("Discord cannot be reached."))
    await write(e.AdapterConnected())
    await write(e.MessageHeard("8", "100", "chat:requests/2"))
    await write(e.ChannelBound("8", "requests"))
    await write(e.FiltersChanged({}))
    await write(e.NoticeQueued("8"), c.Text("This channel now shows the chat requests."))
    position = await runtime.history.position_of("chat:requests", 5)
    await write(e.DeliveryStarted(position, source, 0, "8"))
    await write(e.DeliveryEnded(position, source, 0, "8", "delivered", "101", last=True, request="AAAAAA"))
    await write(e.CardUpdated("AAAAAA", closed=True))
    await write(e.PositionReached(await runtime.log.feed_head()))
    await Writer(runtime, HEALTH)(e.HealthChanged("disk", failing=False), c.Text("The disk has room again."))


async def moving(runtime):
    write = await chat_named(runtime, "old")
    importer = e.Actor("user", "import")
    await write(
        e.LineImported("user", 1_700_000_000_000),
        c.OldLine({"id": "1", "role": "user", "content": "From before"}),
        importer,
    )
    await write(e.TranscriptImported(80, "12" * 32), actor=importer)
    await write(e.ItemImported("session", "main/default"), actor=importer)
    system = Writer(runtime, SYSTEM)
    await system(e.BackupStarted("34" * 32))
    await system(e.BackupEnded(succeeded=True, events=90, bytes=4096), c.Text("backups/nightly"))
    await system(e.WorkspaceRestored(), actor=USER)


async def removal(runtime):
    write = Writer(runtime, adapter_stream("discord"))
    await write(e.DeliveryEnded(await runtime.log.feed_head(), "chat:old/2", 0, "", "skipped", last=True))
    await write(e.AdapterRemoved())


async def guard(runtime):
    write = await chat_named(runtime, "guard")
    turn, rules = await write.turn(c.Message("Read my mail")), runtime.blobs.put(b'{"integrations":{}}')
    decided = e.GuardDecided(turn, "main", "tool", "ask", "sensitive", rules, reads="mail")
    await write(decided, c.Guarded("mail__read_email", {"id": 1}), AGENT)
    opened = await write.ask("GGGGGG", turn, None, "read", "mail", grants=("read:mail",))
    await write(e.RequestApproved("GGGGGG", opened, "ask", "timed", grants=("read:mail",), until=NEVER), actor=USER)
    await write(e.ToolCallEnded(turn, "mail", "read_email", "succeeded"), actor=AGENT)
    await write(e.GrantsRevoked("main", "", grants=("read:mail",)), actor=USER)
    proposal = c.Proposal(".clawmini/settings.json", ("set api true",), "56" * 32, "78" * 32, '+  "api": true')
    await write.ask("HHHHHH", turn, proposal, "settings", "settings")
    await write(e.RequestCancelled("HHHHHH", "withdrawn"), actor=AGENT)
    await write.end(turn, "Done.")
    await write(e.AskModeSwitched(on=True), actor=USER)
    integrations = Writer(runtime, INTEGRATIONS)
    await integrations(e.ToolsKnown("mail", "9a" * 32, ("read_email", "send_email")))
    await integrations(e.StarterListApplied("mail", "first_delegated", ("send_email",)))
    await integrations(e.DenyListWaived("mail"), actor=USER)
    await integrations(e.IntegrationRemoved("mail"), actor=USER)


async def access(runtime):
    write = Writer(runtime, ACCESS)
    await write(e.CredentialIssued("token", "metrics", "ab" * 32, read_only=True), actor=USER)
    await write(e.CredentialIssued("link", "0a1b2c3d", "cd" * 32, NEVER), actor=USER)
    await write(e.CredentialRevoked("link", "0a1b2c3d", "used"), actor=e.Actor("user", "web", "0a1b2c3d"))
    await write(e.CredentialIssued("session", "0a1b2c3d", "ef" * 32, NEVER), c.Text("Mozilla/5.0"), USER)


async def browser(runtime):
    await (await chat_named(runtime, "browser"))(e.BrowserSwitched("main", "default", on=True), actor=USER)


async def reminders(runtime):
    posted = e.ReminderPosted("calendar", "ab" * 12, 1_700_000_000_000)
    await Writer(runtime, OBSERVATIONS)(posted)
    await (await chat_named(runtime, "day"))(posted, c.Text("Reminder: Tea, Tue 2023-11-14 22:13."))


async def budgets(runtime):
    write, day = await chat_named(runtime, "budget"), "2023-11-14"
    directory, turn = Writer(runtime, directory_stream("main")), await write.turn(c.Message("Think hard"))
    spent, limits, raised = e.Amounts(1, 900, 0.5), e.Amounts(1, 1000, 2.5), e.Amounts(turns=2)
    await write(e.WindowsReported(turn, "main", "claude", (e.Window("five_hour", 0.25, NEVER), e.Window("seven_day"))))
    await directory(e.BudgetCharged("main", day, "budget", turn, spent))
    await directory(e.BudgetWarned("main", day, "tokens"))
    await write.end(turn, "Done.", metered=True)
    held = await write(e.MessageReceived("main", "default"), c.Message("And again"), USER)
    await write(e.TurnQueued(held, "main", "default", "user", (held,)), actor=USER)
    await write.ask("KKKKKK", held, c.BudgetOffer(day, spent, limits, raised), "budget", "budget")
    await directory(e.BudgetReached("main", day, "budget", "KKKKKK", limits))
    await write(e.TurnHeld(held))
    await directory(e.BudgetRaised("main", day, "KKKKKK", raised), actor=USER)
    await write(e.RequestCancelled("KKKKKK", "needless"))
    await write(e.TurnDropped(held, "stopped"), actor=USER)


async def captures(runtime):
    write = await chat_named(runtime, "context")
    await write(e.CaptureSwitched(on=True), actor=USER)
    turn = await write.turn(c.Message("Hello"))
    await write(e.CaptureEnded(turn, saved=True))
    await write.end(turn, "Hello.")


async def shell_and_commit(runtime):
    write = await chat_named(runtime, "shell")
    turn = await write.turn(c.Message("$ make\nExit Code: 2", is_shell_output=True))
    await write(e.ToolUsed(turn, "default"), c.ToolCall("Bash", {"command": "make"}, "call-1"), AGENT)
    await write(e.ToolReturned(turn, "default"), c.ToolResult("Bash", "No rule", True, "call-1", 2), AGENT)
    await write.end(turn, "It has no rule.")
    turn = await write(e.MessageReceived("main", "default"), c.Message("/commit", "."), USER)
    no_tools = e.Restrictions(tools=())
    await write(e.TurnQueued(turn, "main", "default", "user", (turn,), None, no_tools, routine=e.COMMIT), actor=USER)
    await write(e.TurnStarted(turn, "w1", "main", "bubblewrap"))
    script, command = ("-c", 'cd .\neval "$2"', "commit", "ab" * 20), "git commit -m 'fix: add the rule'"
    shown = "Ada <ada@example.com>\n Makefile | 2 ++"
    action = c.Action("sh", script, (command,), "bubblewrap", "bubblewrap", "main", 60, shown)
    await write.ask("MMMMMM", turn, action, "commit", "commit")
    await write.end(turn, "Request MMMMMM has the commit.")


async def replacements(runtime):
    observations = Writer(runtime, OBSERVATIONS)
    seen = await observations(e.Observed("mail", "mail"), c.Observation("A letter from Ada"))
    await observations(e.ObservationsHanded("replaced", withheld=(seen,)))
    write = await chat_named(runtime, "replaced")
    turn = await write.turn(c.Message("/commit", "."))
    action = c.Action("sh", ("-c", 'eval "$2"'), ("git commit -m 'fix: it'",), "bubblewrap", "bubblewrap", "main", 60)
    await write.ask("NNNNNN", turn, action, "commit", "commit")
    await write(e.RequestCancelled("NNNNNN", "replaced"))
    await write.end(turn, "There is a newer one.")


CHAPTERS = [
    turns,
    requests,
    losses,
    own_work,
    adapters,
    moving,
    removal,
    guard,
    access,
    reminders,
    browser,
    budgets,
    captures,
    shell_and_commit,
    replacements,
]
