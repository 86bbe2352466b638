"""The README's picture. Its agent is a script, and all else is real."""

import base64
import sys
import tempfile
from pathlib import Path

from tests.browser import chromium
from tests.support import warm_start
from tests.support.installation import Installation

_FORMAT = {"format": "webp", "quality": 80}
_ASSISTANT = r"""
clawmini-lite tool Read '{"file_path": "notes/lisbon.md"}'
clawmini-lite tool Write '{"file_path": "trip.md"}'
printf '# Lisbon, 14 to 16 May\n- Friday: Alfama, and dinner at 20:00\n- Saturday: the 09:11 train to Sintra\n' >trip.md
clawmini-lite reply 'I made a plan from your notes. **Sintra is on Saturday**, since Sunday is your flight home.

The shared folder is outside my sandbox, so I have asked to put `trip.md` there.'
clawmini-lite request promote-file --file plan=trip.md -- '{{plan}}' >/dev/null
echo NO_REPLY_NECESSARY
"""


def set_scene(claw):
    for name in ("reading", "house"):
        claw.api("POST", "/api/chats", {"id": name, "agent": "main"}, 201)
        claw.reply("echo hello", name)
    (claw.add_agent("travel", "sh assistant.sh") / "assistant.sh").write_text(_ASSISTANT)
    claw.send("Plan the Lisbon weekend from my notes, and share it with the family.", "travel")


def main(target):
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        claw = Installation(Path(folder))
        try:
            set_scene(claw.init().up())
            with chromium.launched() as browser:
                page = chromium.log_in(browser, claw, viewport={"width": 1240, "height": 890})
                page.goto("/chats/travel")
                # Playwright's own call has no WebP, which is less than half the size.
                taken = page.context.new_cdp_session(page).send("Page.captureScreenshot", _FORMAT)
                Path(target).write_bytes(base64.b64decode(taken["data"]))
        finally:
            claw.close()
            warm_start.close()


if __name__ == "__main__":
    main(sys.argv[1])
