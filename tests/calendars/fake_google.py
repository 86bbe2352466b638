"""Google's OAuth and Calendar API as documented: PKCE, tokens that expire, and pages that may be empty."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

from aiohttp import web

EVENTS = "/calendar/v3/calendars/primary/events"


def item(name, start, end, **more):
    key = "dateTime" if "T" in start else "date"
    return {"id": name, "summary": name, "status": "confirmed", "start": {key: start}, "end": {key: end}, **more}


class FakeGoogle:
    def __init__(self, clock, *items):
        self.items = {it["id"]: it for it in items}
        self.lasting, self.tokens, self.asked, self.failing_page = set(), {}, {}, None
        self._clock, self._issued = clock, 0

    def consent(self, url):
        """The address that the browser ends at."""
        self.asked = dict(parse_qsl(urlsplit(url).query))
        assert (self.asked["access_type"], self.asked["code_challenge_method"]) == ("offline", "S256")
        return f"{self.asked['redirect_uri']}?{urlencode({'state': self.asked['state'], 'code': '4/code'})}"

    def _token(self, form):
        if (form["client_id"], form["client_secret"]) != ("my-client", "my-client-secret"):
            return web.json_response({"error": "invalid_client"}, status=401)
        self._issued += 1
        answer = {"access_token": f"access-{self._issued}", "expires_in": 3599}
        if form["grant_type"] == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            if (form["code"], proof.decode()) == ("4/code", self.asked.pop("code_challenge", None)):
                answer["refresh_token"] = f"refresh-token-{self._issued}"
                self.lasting.add(answer["refresh_token"])
        if answer.get("refresh_token", form.get("refresh_token")) not in self.lasting:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.tokens[f"Bearer {answer['access_token']}"] = self._clock() + 3_599_000
        return web.json_response(answer)

    def _page(self, query):
        assert query["singleEvents"] == "true"
        assert int(query["maxResults"]) <= 2500
        pages, number = [[], *([it] for it in self.items.values())], int(query.get("pageToken", 0))
        if number == self.failing_page:
            return web.json_response({"error": {"message": "Backend Error"}}, status=503)
        more = {"nextPageToken": str(number + 1)} if number + 1 < len(pages) else {}
        return web.json_response({"kind": "calendar#events", "items": pages[number], **more})

    async def __call__(self, request):
        if request.path == "/token":
            return self._token(await request.post())
        if self.tokens.get(request.headers.get("Authorization"), 0) <= self._clock():
            return web.json_response({"error": {"message": "Invalid Credentials"}}, status=401)
        if (request.method, request.path) == ("GET", EVENTS):
            return self._page(request.query)
        name = f"made{len(self.items)}" if request.method == "POST" else request.path.removeprefix(f"{EVENTS}/")
        if request.method != "POST" and name not in self.items:
            return web.json_response({"error": {"message": "Not Found"}}, status=404)
        if request.method == "DELETE":
            self.items[name] = {"id": name, "status": "cancelled"}
            return web.Response(status=204)
        for key, value in (await request.json() if request.method != "GET" else {}).items():
            kept = {part: it for part, it in value.items() if it} if key in ("start", "end") else value
            self.items.setdefault(name, {"id": name})[key] = kept
        return web.json_response(self.items[name])
