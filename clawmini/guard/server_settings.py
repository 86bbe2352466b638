"""From an integration's entry to what reaches its server: variables filled in, secrets found, the command checked."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from clawmini.config.integrations import VARIABLE, IntegrationEntry
from clawmini.config.territory import Territory
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.sandbox.runner import Launch
from clawmini.sandbox.secrets import Secrets

_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "TMPDIR", "TZ", "USER")
_TOKEN = re.compile(r"(?=.*\d)(?=.*([A-Za-z0-9]{16}|-[0-9a-f]{12}))[\w+=-][\w+=./-]{19,}")
_CREDENTIAL_HEADER = re.compile(r"auth|cookie", re.IGNORECASE)


def filled(written: str, host: Mapping[str, str]) -> str:
    """With each ${NAME} replaced by the server's variable."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in host:
            raise Refused(f"needs the variable {found[1]}. Set it where clawmini starts, and start that again")
        return host[found[1]]

    return VARIABLE.sub(value, written)


def _written_env(entry: IntegrationEntry) -> dict[str, str]:
    return {name: f"${{{name}}}" if it is True else str(it) for name, it in entry.env.items() if it is not False}


def _credentials(entry: IntegrationEntry, host: Mapping[str, str]) -> Iterable[str]:
    """A value is one if its name says so, or if it looks like a token. Else a mail address would be hidden too."""
    url = entry.url or (entry.calendar and "://" in entry.calendar.place and entry.calendar.ics) or ""
    named = [*_written_env(entry).items(), *entry.headers.items(), *re.findall(r"[?&]([^=&]+)=([^&#]*)", url)]
    for word, following in zip(entry.args, [*entry.args[1:], ""], strict=False):
        flag, equals, attached = word.partition("=")
        if equals or word.startswith("-"):
            named.append((flag, attached if equals else following))
    used = {
        name: host.get(name, "") for it in (url, *entry.args, *dict(named).values()) for name in VARIABLE.findall(it)
    }
    named += [*used.items(), *(("", it) for it in (url, *re.split(r"[/?]", url)[3:]))]
    yield from Secrets().including({str(at): word for at, word in enumerate(entry.args)}).values  # Passwords in URLs.
    for name, written in named:
        value = VARIABLE.sub(lambda found: used.get(found[1], ""), written)
        yield from Secrets().including({name.replace("-", "_"): value}).values
        if _TOKEN.fullmatch(value) or (name in entry.headers and _CREDENTIAL_HEADER.search(name)):
            yield from (value, unquote(value), value.rpartition(" ")[2])


def secrets_in(entries: Iterable[IntegrationEntry], host: Mapping[str, str]) -> list[str]:
    return [value for entry in entries for value in _credentials(entry, host)]


def _from_the_root(word: str, root: Path) -> str:
    """A server starts in an empty directory, so a file that is named from the workspace's root gets its whole path."""
    path = os.path.join(root, os.path.expanduser(word))
    return os.path.normpath(path) if os.path.isfile(path) or ("/" in word and os.path.isdir(path)) else word


def launch_of(entry: IntegrationEntry, host: Mapping[str, str], root: Path, territory: Territory) -> Launch:
    own = {name: filled(value, host) for name, value in _written_env(entry).items()}
    search_path = territory.safe_search_path(own.get("PATH") or host.get("PATH", os.defpath))
    command = filled(entry.command or "", host)
    program = str(root / os.path.expanduser(command)) if "/" in command else shutil.which(command, path=search_path)
    if program is None:
        raise Refused(f"needs the program {text.quote(command)}, which is not on clawmini's PATH. Give its whole path")
    words = [program, *(_from_the_root(filled(word, host), root) for word in entry.args)]
    own["PATH"] = search_path
    for word in (*words, *(part for value in own.values() for part in value.split(os.pathsep))):
        if "/" in word and (territory.contains(root / word) or territory.named_in(word, root)):
            raise Refused(f"would use {text.quote(word)}, which an agent can write. Move that out of the agent's reach")
    return Launch(words, {**{name: host[name] for name in _INHERITED if name in host}, **own})
