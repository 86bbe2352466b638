"""Google's OAuth for installed apps. Nothing listens for the redirection: the user pastes it, so it works over SSH."""

import base64
import contextlib
import hashlib
import json
import secrets
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from msgspec import Struct

from clawmini.core.errors import Refused
from clawmini.integrations.calendar import web

_SCOPE = "https://www.googleapis.com/auth/calendar.events"
_REDIRECT = "http://127.0.0.1:8754/"


class Expired(Refused):
    pass


class Client(Struct, rename="camel"):
    """`api_base` stands in for all of Google's servers."""

    client_id: str
    client_secret: str = ""
    api_base: str | None = None


class Attempt(Struct):
    url: str
    state: str
    verifier: str


def begin(client: Client) -> Attempt:
    state, verifier = secrets.token_urlsafe(12), secrets.token_urlsafe(48)
    query = {
        "client_id": client.client_id,
        "redirect_uri": _REDIRECT,
        "response_type": "code",
        "scope": _SCOPE,
        "access_type": "offline",
        "prompt": "consent",  # Only then does a second login get a refresh token.
        "state": state,
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    base = (client.api_base or "https://accounts.google.com").rstrip("/")
    return Attempt(f"{base}/o/oauth2/v2/auth?{urlencode(query)}", state, verifier)


async def tokens(client: Client, **grant: str) -> dict[str, Any]:
    base = (client.api_base or "https://oauth2.googleapis.com").rstrip("/")
    form = {"client_id": client.client_id, "client_secret": client.client_secret, **grant}
    reply = await web.request("POST", f"{base}/token", data=form)
    with contextlib.suppress(ValueError, TypeError):
        answer = dict(json.loads(reply.body))
        if "access_token" in answer:
            return answer
        if answer.get("error") == "invalid_grant":
            raise Expired("Google no longer takes that code. Start again, and paste the new address.")
        if answer.get("error") in ("invalid_client", "unauthorized_client", "deleted_client", "invalid_request"):
            raise Refused("Google refused the OAuth client. Check its id and secret, and that it is a Desktop app.")
    raise reply.failure()


async def finish(client: Client, attempt: Attempt, pasted: str) -> str:
    """Return the refresh token."""
    query = {}
    with contextlib.suppress(ValueError):
        query = dict(parse_qsl(urlsplit("".join(pasted.split()).strip("'\"<>")).query))
    if "error" in query:
        raise Refused(f"Google gave no access ({query['error'][:60]!r}). Start again, and allow it.")
    if "code" not in query:
        raise Refused(f"That address has no code. Start again, and paste all of the one that begins with {_REDIRECT}")
    if query.get("state") != attempt.state:
        raise Refused("That address is from another attempt. Start again, and open the new link.")
    grant = {"code": query["code"], "code_verifier": attempt.verifier, "redirect_uri": _REDIRECT}
    answer = await tokens(client, grant_type="authorization_code", **grant)
    if _SCOPE not in str(answer.get("scope", _SCOPE)).split() or not answer.get("refresh_token"):
        raise Refused("Google gave no lasting access to the calendar. Start again, and tick its box.")
    return str(answer["refresh_token"])
