"""Finding Playwright and Chromium on the host, and what a sandbox must be shown of them."""

import importlib.util
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clawmini.core.errors import Refused
from clawmini.sandbox import bubblewrap
from clawmini.sandbox.confinement import Shown

CHROMIUM_VARIABLE = "CLAWMINI_CHROMIUM"
SCRIPT = "clawmini-browser.js"
REQUIREMENT = "playwright>=1.66,<2"

# The programs themselves: a distribution's script in /usr/bin reads /etc, which the sandbox does not have.
_HEADLESS_SHELLS = ("/usr/lib/chromium/chromium-headless-shell", "/usr/lib64/chromium-browser/headless_shell")
_WHOLE_BROWSERS = (
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_IN_COMPOSE = "Under Compose, put CLAWMINI_BROWSER=yes into .env and run `docker compose up -d --build`."


class Parts(NamedTuple):
    """`driver` has Playwright for Node, and a Node to run it. `chromium` is a folder, in which `program` lies."""

    driver: Shown
    chromium: Shown
    program: str

    @property
    def is_among_the_system(self) -> bool:
        return any(map(self.chromium.path.is_relative_to, bubblewrap.SYSTEM))


_shown: list[Shown] | None = None


def scripts() -> dict[str, bytes]:
    """What runs in the sandbox, by the names that it has there."""
    files = {SCRIPT: "commands.js", "clawmini-tab.js": "tab.js", "clawmini_trust.py": "trust.py"}
    return {name: Path(__file__).with_name(file).read_bytes() for name, file in files.items()}


def _driver() -> Path | None:
    package = importlib.util.find_spec("playwright")
    folder = Path(package.origin).with_name("driver") if package and package.origin else None
    return folder if folder and (folder / "node").exists() else None


def _candidates() -> Iterator[Path]:
    yield from map(Path, _HEADLESS_SHELLS)
    cache = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    downloads = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or f"{cache}/ms-playwright").expanduser()
    yield from sorted(downloads.glob("chromium_headless_shell-*/*/*headless[-_]shell"), reverse=True)
    yield from map(Path, _WHOLE_BROWSERS)


def _chromium() -> Path | None:
    named = os.environ.get(CHROMIUM_VARIABLE)
    if not named:
        return next((path.resolve() for path in _candidates() if path.is_file()), None)
    path = Path(os.path.realpath(named))
    # Agents are shown the whole folder, so it must be Chromium's own.
    if not path.is_file() or (sys.platform == "linux" and not path.with_name("icudtl.dat").exists()):
        raise Refused(
            f"{CHROMIUM_VARIABLE} is {named}, which is not a Chromium in a folder of its own. Name the program that "
            "lies beside icudtl.dat, such as /usr/lib/chromium/chromium, or unset the variable."
        )
    return path


def find() -> Parts:
    """Look afresh, so that turns from now on are shown what was installed since. Raises with the fix."""
    global _shown
    _shown = []
    driver, chromium, python = _driver(), _chromium(), shlex.quote(sys.executable)
    if driver is None or chromium is None:
        missing = [name for name, found in (("Playwright", driver), ("Chromium", chromium)) if not found]
        commands = [] if driver else [f"{python} -m pip install '{REQUIREMENT}'"]
        commands += [] if chromium else [f"{python} -m playwright install --with-deps --only-shell chromium"]
        raise Refused(
            f"The browser needs {' and '.join(missing)}. To install that, run this on the server, outside the "
            f"sandbox:\n{' && '.join(commands)}\n{_IN_COMPOSE}"
        )
    parts = Parts(Shown("playwright", driver), Shown("chromium", chromium.parent), chromium.name)
    _shown = [parts.driver] if parts.is_among_the_system else [parts.driver, parts.chromium]
    return parts


def to_show() -> list[Shown]:
    """For each turn, since nothing can be mounted into a running sandbox. Without both parts, this is empty."""
    if _shown is None:
        try:
            find()
        except (Refused, OSError):
            return []
    return [folder for folder in _shown or () if os.path.isdir(folder.path)]
