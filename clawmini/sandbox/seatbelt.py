"""The macOS sandbox, on sandbox-exec. It has never been run on a Mac."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from clawmini.core.errors import Refused
from clawmini.sandbox.runner import Launch

_PROGRAM = "/usr/bin/sandbox-exec"
_HOMEBREW = ("/opt/homebrew", "/usr/local")
# Not Homebrew's etc and var, nor all of /etc and /System: they hold keys, data and a way to the user's files.
_SYSTEM = (
    *("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/usr/share", "/System/Library"),
    *("/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Developer"),
    *("/Library/Frameworks", "/Applications/Xcode.app", "/private/var/select", "/private/var/db/timezone"),
    *(f"/private/etc/{name}" for name in ("ssl", "hosts", "passwd", "group", "localtime", "protocols", "services")),
    *(
        f"{prefix}/{name}"
        for prefix in _HOMEBREW
        for name in ("bin", "lib", "libexec", "opt", "share", "Cellar", "etc/openssl@3", "etc/ca-certificates")
    ),
)
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.hostname" "kern.version" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.trustd.agent"))
(allow ipc-posix-sem)
(allow file-read* (literal "/" "/etc" "/tmp" "/var" "/dev/random" "/dev/urandom" "/dev/zero"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))"""
_OPEN_NETWORK = """\
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration"))"""


@dataclass(frozen=True)
class Walls:
    """`hidden` stays out of sight whatever is allowed, but for `ours` to read, and `home` and `scratch` to write."""

    read: list[Path]
    write: list[Path]
    hidden: list[Path]
    ours: list[Path]
    home: Path
    has_network: bool
    proxy_port: int | None
    scratch: tuple[Path, ...] = ()


def check() -> None:
    if sys.platform != "darwin":
        raise Refused(
            "The environments macos and macos-proxy need macOS. Run `clawmini environments enable bubblewrap`."
        )


def _real(paths: Iterable[Path]) -> list[Path]:
    """The kernel matches real paths, and /tmp is a link."""
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def profile(walls: Walls) -> tuple[str, dict[str, Path]]:
    """The profile and its parameters. No path is part of its text, and the last rule that matches wins."""
    parameters: dict[str, Path] = {}
    rules = [_BASE]

    def rule(action: str, name: str, paths: list[Path], match: str = "(subpath {})") -> None:
        named = {f"{name}_{number}": path for number, path in enumerate(paths)}
        parameters.update(named)
        if named:  # A rule with no filter would cover everything.
            filters = (match.format(f'(param "{key}")') for key in named)
            rules.append(f"({action} {' '.join(filters)})")

    read = [*map(Path, _SYSTEM), *_real([Path(sys.base_prefix), *walls.read])]
    write, ours, home = _real(walls.write), _real(walls.ours), _real([walls.home, *walls.scratch])
    rule("allow file-read*", "READ", read)
    rule("allow file-read* file-write*", "WRITE", write)
    rule("deny file-read* file-write*", "HIDDEN", _real(walls.hidden))
    rule("allow file-read*", "OURS", ours)
    rule("allow file-read* file-write*", "HOME", home)
    # With no mount to pin them, an agent could otherwise swap one of these folders for a link to anywhere.
    rule("deny file-write-unlink", "PINNED", [*write, *home], "(literal {})")
    above = sorted({parent for path in (*read, *write, *ours, *home) for parent in path.parents})
    rule("allow file-read-metadata", "ABOVE", above, "(literal {})")
    rule("allow network-outbound", "OURS", ours, "(remote unix-socket (subpath {}))")
    if walls.has_network:
        rules.append(_OPEN_NETWORK)
    elif walls.proxy_port:
        rules.append(f'(allow network-outbound (remote tcp "localhost:{walls.proxy_port:d}"))')
    return "\n".join(rules), parameters


def launch(argv: list[str], env: dict[str, str], walls: Walls) -> Launch:
    """There is no private /tmp, and the shared one is closed, so temporary files go into the home."""
    check()
    text, parameters = profile(walls)
    definitions = [word for name, path in parameters.items() for word in ("-D", f"{name}={path}")]
    preparing = ["/bin/sh", "-c", '/bin/mkdir -p "$TMPDIR"; exec "$@"', "sh"]
    search_path = os.pathsep.join(filter(None, (env.get("PATH"), f"{_HOMEBREW[0]}/bin")))
    env = {**env, "TMPDIR": str(walls.home / "tmp"), "PATH": search_path}
    return Launch([_PROGRAM, "-p", text, *definitions, *preparing, *argv], env)
