"""The mail tools, and the arguments that each takes."""

from datetime import date
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.tools import Tool
from clawmini.integrations.mail.imap import INBOX
from clawmini.integrations.mail.letter import Writing

Term = Annotated[str, Meta(max_length=500)]
Id = Annotated[str, Meta(description="An id that search_emails gave.")]
Labels = Annotated[list[Annotated[str, Meta(min_length=1, max_length=100)]], Meta(max_length=20)]


class Arguments(Struct, forbid_unknown_fields=True):
    pass


class Searching(Arguments, rename={"sender": "from"}):
    text: Annotated[Term, Meta(description="Words that must all occur, in the headers or the body.")] = ""
    sender: Term = ""
    to: Term = ""
    subject: Term = ""
    since: Annotated[date, Meta(description="The first day, as 2026-03-01.")] | msgspec.UnsetType = msgspec.UNSET
    until: Annotated[date, Meta(description="The last day.")] | msgspec.UnsetType = msgspec.UNSET
    unread: bool = False
    flagged: bool = False
    folder: Term = INBOX
    limit: Annotated[int, Meta(ge=1, le=limits.MAILS_IN_A_CALL)] = 20
    before: Annotated[str, Meta(description="To go on: the last id of the previous answer.")] = ""


class Reading(Arguments):
    id: Id
    offset: Annotated[int, Meta(ge=0, description="To go on in a long text.")] = 0


class Saving(Arguments):
    id: Id
    attachment: Annotated[int, Meta(ge=1, description="Its number, as read_email lists it.")]


class Moving(Arguments):
    ids: Annotated[list[Id], Meta(min_length=1, max_length=limits.MAILS_IN_A_CALL, description="From one folder.")]


class Labelling(Moving):
    labels: Labels = []
    remove_labels: Labels = []


_TOOLS: dict[str, tuple[type[Struct], str]] = {
    "search_emails": (Searching, "Find messages in one folder, newest first. With no arguments, list the inbox."),
    "read_email": (Reading, "Read a message as plain text, and list its attachments. It is not marked as read."),
    "list_folders": (Arguments, "List the mailbox's folders."),
    "save_attachment": (Saving, "Save one attachment into your directory, and give its path."),
    "create_draft": (Writing, "Put a message into the user's drafts, for them to send. Nothing is sent."),
    "send_email": (Writing, "Send a message in the user's name. That cannot be undone."),
    "apply_labels_to_emails": (Labelling, "Add or remove labels. \\Seen marks as read, and \\Flagged stars."),
    "archive_emails": (Moving, "Move messages to the archive."),
    "delete_emails": (Moving, "Move messages to the trash."),
}
_READ_ONLY = ("search_emails", "read_email", "list_folders")


def _tool(name: str) -> Tool:
    arguments, description = _TOOLS[name]
    schema = msgspec.json.schema_components([arguments])[1][arguments.__name__]
    return Tool(name, description, {key: it for key, it in schema.items() if key != "title"}, name in _READ_ONLY)


TOOLS = tuple(map(_tool, _TOOLS))


def checked(tool: str, arguments: dict[str, Any]) -> Any:
    given = {name: value for name, value in arguments.items() if value is not None}
    if _TOOLS[tool][0] is Writing:  # Models often give one address bare.
        given |= {name: [given[name]] for name in ("to", "cc", "bcc") if isinstance(given.get(name), str)}
    try:
        return msgspec.convert(given, _TOOLS[tool][0])
    except msgspec.ValidationError as error:
        names = ", ".join(field.encode_name for field in msgspec.structs.fields(_TOOLS[tool][0]))
        raise Refused(f"The arguments of {tool} are wrong: {str(error)[:200]}. It takes: {names or 'none'}.") from None
