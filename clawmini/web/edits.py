"""A request's arguments and files as a form, and back. What was not touched keeps its exact bytes."""

from typing import NamedTuple

from multidict import MultiDict

from clawmini.core import limits, text
from clawmini.core.content import File
from clawmini.core.state import Request
from clawmini.service.approvals.kinds import kind_of, pinned_by
from clawmini.service.runtime import Runtime
from clawmini.web import files, forms


class Editable(NamedTuple):
    """A file's text is None where it can only be replaced."""

    args: list[str]
    texts: dict[str, str | None]


class Changes(NamedTuple):
    """`fields` names those of the form that differ from the request."""

    args: list[str]
    files: dict[str, bytes]
    fields: list[str]


def _text_of(runtime: Runtime, file: File) -> str | None:
    """A browser would turn a lone CR into a line end, hide a control, and obey a mark that changes direction."""
    try:
        written = runtime.blobs.get(file.digest).decode() if file.size <= limits.WEB_EDIT_BYTES else None
    except UnicodeDecodeError:
        return None
    return written if written is not None and text.harmless(written) == written.replace("\r\n", "\n") else None


async def editable(runtime: Runtime, request: Request) -> Editable:
    kind, pinned = kind_of(request.filed.kind), await pinned_by(runtime, request)
    texts = {name: _text_of(runtime, file) for name, file in kind.files(pinned).items()}
    return Editable(kind.words(request.filed, pinned), texts)


def changes(runtime: Runtime, before: Editable, form: MultiDict[str]) -> Changes:
    found = Changes([], {}, [])
    originals = {f"arg:{at}": word for at, word in enumerate(before.args)}
    for name, typed in form.items():
        if name.startswith("arg:"):
            is_same = name in originals and text.harmless(originals[name]) == typed
            found.args.append(originals[name] if is_same else typed)
            found.fields.extend([] if is_same else [name])
    for name, old in before.texts.items():
        if upload_id := form.get(f"upload:{name}"):
            with forms.about(f"file:{name}"):
                found.files[name] = files.uploaded(runtime, upload_id).read_bytes()
        elif old is not None and (new := form.get(f"file:{name}")) not in (None, text.harmless(old)):
            has_crlf = 0 < old.count("\r\n") == old.count("\n")
            found.files[name] = str(new).replace("\n", "\r\n" if has_crlf else "\n").encode()
    found.fields.extend(f"file:{name}" for name in found.files)
    return found
