"""Real Chromium, logged in to a workspace."""

import contextlib
import functools
import subprocess
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 380, "height": 760}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1400, "height": 900}}

_PATIENCE_MS = 120_000  # It is only there to end a test that has failed.
_QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


@functools.cache
def installed():
    """The paths of Chromium and of axe-core."""
    script = Path(__file__).parents[2] / "scripts" / "install-browser"
    return subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


@contextlib.contextmanager
def launched():
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed()[0], args=[*_QUIET, "--process-per-site"])


def log_in(browser, claw, **options):
    """A new profile, by way of a login link. It ends on the default chat."""
    address = claw.api("GET", "/api/status")["webUrl"]
    context = browser.new_context(base_url=address, locale="en-GB", reduced_motion="reduce", **options)
    context.set_default_timeout(_PATIENCE_MS)
    page = context.new_page()
    page.complaints = []
    context.on("console", lambda said: said.type == "error" and page.complaints.append(said.text))
    context.on("weberror", lambda thrown: page.complaints.append(str(thrown.error)))
    page.goto(claw.api("POST", "/api/web/links", status=201)["url"])
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("**/chats/*")
    return page


def say(page, message):
    box = page.get_by_role("textbox", name="Message")
    box.fill(message)
    page.get_by_role("button", name="Send").click()
    expect(box).to_have_value("")
